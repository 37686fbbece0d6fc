"""From an integer program to instructions and memory images: lower, allocate, select, roll, schedule, check."""
