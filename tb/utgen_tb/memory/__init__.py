"""Models of external memory for the benches."""
