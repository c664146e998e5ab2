"""Optimizers: arrays in, solution out."""
