"""Column scales that are learned from the labels."""
