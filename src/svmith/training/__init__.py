"""Training as plain functions, each of which returns a `KernelModel`."""
