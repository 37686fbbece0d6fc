"""How near a model's integers are to its floats."""
