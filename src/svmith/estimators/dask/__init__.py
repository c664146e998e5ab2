"""Fitting estimators to rows that stay in their Dask partitions."""
