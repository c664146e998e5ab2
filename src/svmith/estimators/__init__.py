"""The scikit-learn estimators, their input checks and their stored form."""
