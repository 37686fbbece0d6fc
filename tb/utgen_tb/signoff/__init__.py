"""The evidence beyond the benches: mutants, coverage, the soak and the tables' bounds."""
