"""The RAM, and the units that keep tensors in one."""
