"""The Auto estimators, which take a raw table to a tuned, scored and calibrated SVM."""
