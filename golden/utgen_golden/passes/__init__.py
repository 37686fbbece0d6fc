"""From a model to an integer program, a file for each pass. `pipeline` has their order."""
