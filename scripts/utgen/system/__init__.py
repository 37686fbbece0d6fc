"""A whole LiteX SoC around a core, the same on an ECPIX-5 and in simulation."""
