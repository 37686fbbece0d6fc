"""The errors that a user sees as a message, with no traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Bad input or a missing tool. The message names the cause and the cure."""


class CheckFailed(Exception):
    """The RTL differs from the integer model, or that from float, where a result was asked for."""


def flag(keyword: str) -> str:
    """A message names an option by its flag, from which a Python caller can read the keyword."""
    return f"--{keyword.replace('_', '-')}"


@contextmanager
def prefixed(place: object) -> Iterator[None]:
    """Put `place` before the message of an InputError in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
