"""The model file, which `save` writes and `load` reads."""
