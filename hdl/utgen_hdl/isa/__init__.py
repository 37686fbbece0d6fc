"""The instructions that a core runs: what they say, how they are encoded, and how they read as text."""
