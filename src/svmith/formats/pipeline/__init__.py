"""Fitted scikit-learn pipelines as svmith's column encoders."""
