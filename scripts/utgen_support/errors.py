"""The errors that a user sees as a message, with no traceback."""


class InputError(Exception):
    """Bad input or a missing tool. The message names the cause and the cure."""


class CheckFailed(Exception):
    """The RTL does not do what the integer model does, where a result was asked for and not a verdict."""
