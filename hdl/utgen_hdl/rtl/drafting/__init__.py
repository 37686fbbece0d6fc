"""Guesses at the next tokens, which fill the slots that a lone request leaves free."""
