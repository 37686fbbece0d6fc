"""What a program costs: its cycles, and its traffic to external memory."""
