"""The normalization study."""
