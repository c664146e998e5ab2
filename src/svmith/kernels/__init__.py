"""Kernel blocks and weighted kernel sums over dense, sparse or precomputed rows."""
