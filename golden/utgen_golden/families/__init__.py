"""Published families. Each is a mapping of names and options onto the one model, and computes nothing."""
