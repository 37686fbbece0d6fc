"""From components to Verilog files."""
