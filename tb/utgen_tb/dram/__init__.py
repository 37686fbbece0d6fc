"""Models of external memory."""
