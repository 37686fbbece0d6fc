"""Runs a quantized program in NumPy. The RTL equals it bit for bit."""
