"""The svmith command."""
