"""OpenAI's HTTP API, in front of `utgen.runtime`."""
