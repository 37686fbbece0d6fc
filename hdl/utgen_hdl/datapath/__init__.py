"""The units that compute."""
