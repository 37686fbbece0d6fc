"""A host's side of a core: send a request, get tokens. `backend.py` has the interface."""
