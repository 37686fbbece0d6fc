"""Opening a model or a stored core, as every command does first."""
