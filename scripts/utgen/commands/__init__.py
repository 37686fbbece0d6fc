"""The public functions, one file for each command. None imports another."""
