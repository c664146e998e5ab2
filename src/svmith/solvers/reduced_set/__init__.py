"""Solvers for reduced-set SVMs, whose functions are sums over a few centers."""
