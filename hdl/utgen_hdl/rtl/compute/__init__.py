"""The datapath, and the units that compute."""
