"""What is proved: each file wraps the real units in a monitor."""
