"""A core on an FPGA board, behind a serial terminal."""
