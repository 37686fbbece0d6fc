"""What the units' benches share. `registry.check_units` runs them."""
