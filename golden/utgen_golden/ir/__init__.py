"""The program: typed values, small operations on them, and the regions that those lie in."""
