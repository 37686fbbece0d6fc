"""Real boards. Each way to one is a `Device`, and `backend.py` drives them all."""
