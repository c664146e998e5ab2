"""Models with few centers: the published sparse SVM, and the search for the best N centers."""
