"""Training a model. Nothing outside this package needs PyTorch.

`utgen.train` checks the settings (`recipe`) and the data (`datasets`, `corpus`) without it, so that
mistakes are named at once. `loop` then drives a `trainer` over the `network`, and `export` writes the folder.
"""
