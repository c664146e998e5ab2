"""Reading tables, and the roles of their columns."""
