"""Where a core keeps its program: as logic, or in a general core in RAMs that an image fills."""
