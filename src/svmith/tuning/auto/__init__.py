"""The whole job, from raw rows to a tuned and scored model."""
