"""What every layer needs and none is about: errors, progress, files and the outside tools."""
