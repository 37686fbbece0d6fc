"""`utgen.load`, and the classes that a caller meets with it."""

from utgen.cores.subject import ModelLike, Subject
from utgen_golden.reference.model import Model
from utgen_support.errors import CheckFailed, InputError

__all__ = ["CheckFailed", "InputError", "Model", "load"]


def load(model: ModelLike) -> Model:
    """Read a model's or a core's folder, or a bundled example by its name. A `Model` is returned as it is."""
    return Subject(model).model
