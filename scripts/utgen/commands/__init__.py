"""The public functions, a file for each. None imports another, but for `flow`, which runs four."""
