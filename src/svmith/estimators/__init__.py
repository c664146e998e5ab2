"""The scikit-learn estimators, and the preprocessing that feeds them."""
