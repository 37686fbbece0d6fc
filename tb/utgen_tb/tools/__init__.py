"""Finding, building and running simulators and other tools."""
