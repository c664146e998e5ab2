"""Checks on the parameters and the input that users give to an estimator."""
