"""LIBSVM's files, and the work of its programs."""
