"""The compiled code that computes kernel values, a vector of them at a time."""
