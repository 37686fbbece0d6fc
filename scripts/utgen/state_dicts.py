"""Bringing a model that was trained elsewhere, and saving a model as a folder."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from utgen.cores.subject import ModelLike, Subject
from utgen_golden.formats.model_folder import write_model
from utgen_golden.model.options import Options
from utgen_golden.reference.model import Model
from utgen_support.errors import InputError
from utgen_support.output import PathLike


def from_state_dict(
    state_dict: Mapping[str, Any],
    *,
    rename: Mapping[str, str | Sequence[str] | None] | None = None,
    calibration: Sequence[str] = (),
    **options: Any,
) -> Model:
    """Make a model of PyTorch or NumPy tensors that have the names of `torch.nn.Transformer`.

    `options` are the keys of `model.toml`, with a dict for each table. Those that the tensors cannot tell,
    such as `heads` and `norm_place`, are required. The activation is taken to be ReLU.

    `rename` maps your modules' or tensors' names to the model's; the longest match applies. A list of names
    ties one tensor to all of them, "" removes a prefix, and None drops the tensor.
    """
    if not isinstance(state_dict, Mapping):
        raise InputError(f"expected a state dict, not a {type(state_dict).__name__}; call its .state_dict()")
    if isinstance(calibration, str) or not all(isinstance(text, str) for text in calibration):
        raise InputError("calibration must be a list of sample inputs, each of them text")
    rename = rename or {}
    for prefix in rename:
        if not any(_lies_in(name, prefix) for name in state_dict):
            raise InputError(f"rename has {prefix!r}, but the state dict has no such module or tensor")
    tensors = {}
    origins: dict[str, str] = {}
    for name, tensor in state_dict.items():
        for new_name in _new_names(name, rename):
            if new_name in tensors:
                raise InputError(f"both {origins[new_name]} and {name} would become {new_name}")
            tensors[new_name], origins[new_name] = _to_numpy(name, tensor), name
    return Model(Options.parse(options), tensors, calibration)


def save(model: ModelLike, folder: PathLike) -> None:
    """Write a model folder. `folder` must be new, empty, or a model folder that utgen wrote."""
    write_model(Subject(model).model, folder)


def _lies_in(name: str, prefix: str) -> bool:
    return f"{name}.".startswith(f"{prefix.rstrip('.')}.")


def _new_names(name: str, rename: Mapping[str, str | Sequence[str] | None]) -> list[str]:
    prefix = max((prefix for prefix in rename if _lies_in(name, prefix)), key=len, default=None)
    if prefix is None:
        return [name]
    targets, rest = rename[prefix], name.removeprefix(prefix.rstrip("."))
    targets = [targets] if isinstance(targets, str) else targets or []
    return [(target.rstrip(".") + rest).lstrip(".") for target in targets]


def _to_numpy(name: str, tensor: Any) -> NDArray[Any]:
    if isinstance(tensor, Mapping):
        raise InputError(f"{name!r} holds a dict, not a tensor; if it is the state dict, pass that alone")
    if hasattr(tensor, "detach"):  # PyTorch's; NumPy has no bfloat16, and float64 holds every value of it.
        tensor = tensor.detach().cpu()
        return np.asarray(tensor.double() if tensor.is_floating_point() else tensor)
    return np.asarray(tensor)
