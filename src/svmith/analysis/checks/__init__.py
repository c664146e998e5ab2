"""The checks of a table's columns and labels."""
