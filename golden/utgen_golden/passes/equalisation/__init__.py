"""Brings a float program's constants to one form, so that rounding cannot tell apart what float cannot."""
