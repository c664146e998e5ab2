"""Vector types, jit settings, threads, deadlines and progress: all that knows the host."""

from svmith.runtime.compiler import inner, jit, keyed

__all__ = ["inner", "jit", "keyed"]
