"""The sizes at which the solver changes its ways, each with its reason."""

LARGE_PROBLEM = 8000  # variables, from which one problem keeps all threads busy
