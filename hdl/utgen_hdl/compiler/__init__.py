"""From an integer program to instructions and images: lower, allocate, select, roll, schedule, check."""
