"""What a core costs, and what halting saves."""
