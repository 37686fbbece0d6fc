"""The hardware, a folder for each part of the machine."""
