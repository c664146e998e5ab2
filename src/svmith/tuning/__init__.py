"""Grids, searches and the Auto estimators."""
