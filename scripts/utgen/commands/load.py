"""`utgen.load`, and the classes that a caller meets with it."""

from utgen.cores.subject import ModelLike, Subject
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import CheckFailed, InputError

__all__ = ["CheckFailed", "InputError", "Model", "load"]


def load(model: ModelLike, *, context: int | None = None) -> Model:
    """Read a model's or a core's folder, a bundled example, or a published model by its name or its folder.

    A `Model` is returned as it is. `context` sets the positions on each side, as it does for a core.
    """
    return Subject(model, context=context).model
