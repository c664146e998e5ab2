"""Column encoders and scalings: from a user's columns to the matrix that a kernel sees."""
