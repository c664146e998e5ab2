"""What is wrong with a problem: null solutions, suspect rows and other findings."""
