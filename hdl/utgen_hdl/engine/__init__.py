"""Where the units meet: the engine, and its controller, datapath and selector."""
