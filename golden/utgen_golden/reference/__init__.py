"""The model in floating point, written to be read beside the paper."""
