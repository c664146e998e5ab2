"""The stored form of estimators, which model files and pickles share."""
