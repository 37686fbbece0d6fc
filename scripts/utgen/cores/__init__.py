"""What the commands share: opening a model or a stored core, and running, checking and costing it."""
