"""The test for the null solution w = 0, and its repair."""
