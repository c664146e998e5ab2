"""The compiled code that computes kernel values, a vector of them at a time."""

from svmith.kernels.tiles.tile import Scratch, make_scratch

__all__ = ["Scratch", "make_scratch"]
