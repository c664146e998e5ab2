"""Vector types, jit settings, threads, deadlines and progress: all that knows the host."""
