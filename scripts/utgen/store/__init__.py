"""A core's folder, in every format that has been released."""
