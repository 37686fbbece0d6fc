"""What a processor sees of a core: its registers, behind an AXI4-Lite slave."""
