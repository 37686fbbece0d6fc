"""What the steps work on."""

from typing import Any

Plain = dict[str, Any]
"""An object of JSON. A step's result is checked against the schema once it has reached the newest format."""
