"""Solvers for linear SVMs that hold w itself, with a penalized intercept as in LIBLINEAR."""
