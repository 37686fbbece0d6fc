"""The benches of the units in `utgen_hdl.rtl.drafting`."""
