"""Bringing a model that was trained elsewhere, and saving a model as a folder."""

import re
import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from utgen.cores.subject import ModelLike, Subject
from utgen.quality.option_search import describe, matching_changes
from utgen_golden.formats.model_folder import write_model
from utgen_golden.model.options import Options
from utgen_golden.model.tensors import unwrapped, unwrapped_name
from utgen_golden.model.weights import Array, Stored
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import InputError, prefixed
from utgen_golden.support.output import PathLike

Rename = Mapping[str, str | Sequence[str] | None]

# The search for options that match takes seconds for a small model, and about a minute for a large one.
_TRIAL_POSITIONS = 32
_MOST_TRIALS = 600
_MOST_PRODUCTS = 10**12


def from_state_dict(
    state_dict: Mapping[str, object],
    *,
    rename: Rename | None = None,
    calibration: Sequence[str] = (),
    check: Sequence[object] | None = None,
    tolerance: float = 1e-4,
    **options: object,
) -> Model:
    """Make a model of PyTorch or NumPy tensors that have the names of `torch.nn.Transformer`.

    `options` are the keys of `model.toml`, with a dict for each table. Those that the tensors cannot tell,
    such as `heads` and `norm_place`, are required. The activation is ReLU unless `activation` names another.

    `rename` maps your modules' or tensors' names to the model's; the longest match applies. A `*` stands for
    one part of a name, such as a layer's number, and fills the `*` of the new name. A list of names ties one
    tensor to all of them, "" removes a prefix, and None drops the tensor. The prefixes that
    `torch.compile` and `DistributedDataParallel` add need no renaming.

    `check` is `(ids, logits)` from your own network, or with an encoder `(source, ids, logits)`. The model is
    refused unless it gives those logits, to within `tolerance` of the largest. The refusal names other
    options under which it would.
    """
    if not isinstance(state_dict, Mapping):
        raise InputError(f"expected a state dict, not a {type(state_dict).__name__}; call its .state_dict()")
    if isinstance(calibration, str) or not all(isinstance(text, str) for text in calibration):
        raise InputError("calibration must be a list of sample inputs, each of them text")
    parsed = Options.parse(options)
    tensors = unwrapped(_renamed(state_dict, rename or {}))
    # A state dict lists a tied tensor under each of its names.
    ties = {"output.weight": parsed.tied, "encoder.embedding.weight": parsed.shared_embedding}
    for name in [name for name in ties if ties[name] and name in tensors]:
        if not np.array_equal(tensors.pop(name), tensors.get("decoder.embedding.weight", ())):
            raise InputError(f"the options tie {name} to decoder.embedding.weight, but the two differ")
    model = Model(parsed, tensors, calibration)
    if check is not None:
        _require_same_logits(model, check, tolerance)
    return model


def save(model: ModelLike, folder: PathLike) -> None:
    """Write a model folder. `folder` must be new, empty, or a model folder that utgen wrote."""
    write_model(Subject(model).model, folder)


def _renamed(state_dict: Mapping[str, object], rename: Rename) -> dict[str, Stored]:
    for pattern in rename:
        if not any(_match(pattern, name) for name in state_dict):
            raise InputError(f"rename has {pattern!r}, but the state dict has no such module or tensor")
    tensors = {}
    origins: dict[str, str] = {}
    for name, tensor in state_dict.items():
        for new_name in _new_names(name, rename):
            if new_name in tensors:
                raise InputError(f"both {origins[new_name]} and {name} would become {new_name}")
            tensors[new_name] = _to_numpy(name, tensor)
            origins[new_name] = name
    return tensors


def _match(pattern: str, name: str) -> re.Match[str] | None:
    """Whether `name` is the tensor that `pattern` stands for, or lies in that module."""
    module = re.escape(pattern.rstrip(".")).replace(r"\*", r"([^.]+)") + r"(?=\.|$)"
    return re.match(module, name) or re.match(module, unwrapped_name(name))


def _new_names(name: str, rename: Rename) -> list[str]:
    matches = {pattern: match for pattern in rename if (match := _match(pattern, name))}
    if not matches:
        return [name]
    pattern = max(matches, key=lambda pattern: (pattern.rstrip(".").count("."), -pattern.count("*")))
    match, targets = matches[pattern], rename[pattern]
    names = []
    for target in [targets] if isinstance(targets, str) else targets or []:
        if target.count("*") > pattern.count("*"):
            raise InputError(f"rename maps {pattern!r} to {target!r}, which has more of * to fill")
        for part in match.groups():
            target = target.replace("*", part, 1)
        whole = (target.rstrip(".") + match.string[match.end() :]).lstrip(".")
        names.append(whole.replace(".in_proj.", ".in_proj_"))  # PyTorch's joint projection is no module.
    return names


def _to_numpy(name: str, tensor: Any) -> Stored:
    if isinstance(tensor, Mapping):
        raise InputError(f"{name!r} holds a dict, not a tensor; if it is the state dict, pass that alone")
    if not hasattr(tensor, "detach"):
        return np.asarray(tensor)
    if tensor.is_meta:
        raise InputError(f"tensor {name} is on the meta device, and so has no values; load the weights first")
    if tensor.is_quantized or tensor.is_sparse:
        raise InputError(f"tensor {name} is quantized or sparse; give it as a dense floating-point tensor")
    tensor = tensor.detach().cpu()
    # NumPy has no bfloat16, and float32 holds every value of it.
    return np.asarray(tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor)


def _require_same_logits(model: Model, check: Sequence[object], tolerance: float) -> None:
    parts = ("source", "ids", "logits") if model.encoder else ("ids", "logits")
    if not isinstance(check, tuple | list) or len(check) != len(parts):
        raise InputError(f"check should be ({', '.join(parts)}), as your network took and gave them")
    *inputs, theirs = (_to_numpy(f"check's {part}", given) for part, given in zip(parts, check, strict=True))
    with prefixed("check"):
        sources, batch = (np.atleast_2d(ids).tolist() for ids in (inputs[0], inputs[-1]))
        if len(sources) != len(batch) or not batch:
            raise InputError(f"there are {len(sources)} sources for {len(batch)} sequences of ids")
        pairs = zip(sources, batch, strict=True)
        results = [model.forward(source if model.encoder else [], ids) for source, ids in pairs]
    ours = np.stack([result.logits for result in results])
    # Code for inference often gives the last position's logits alone.
    shapes = {ours.shape, ours[:, -1:].shape, ours[:, -1].shape}
    if len(batch) == 1:
        shapes |= {ours[0].shape, ours[0, -1].shape}
    if theirs.shape not in shapes or theirs.dtype.kind != "f" or not np.isfinite(theirs).all():
        raise InputError(f"check's logits should be finite numbers of shape {list(ours.shape)}")
    wanted = theirs.reshape(len(batch), -1, theirs.shape[-1])
    difference = np.abs(ours[:, -wanted.shape[1] :] - wanted).max()
    largest = np.abs(wanted).max()
    if not difference <= tolerance * largest:
        cases = list(map(_Case, sources if model.encoder else [[]] * len(batch), batch, wanted))
        raise InputError(
            f"the model's logits differ from yours by up to {difference:.2g}, where the largest is "
            f"{largest:.2g}, so it is not your network. {_advice(model, cases, tolerance * largest)}"
        )
    deepest = model.options.decoder.max_steps
    if (
        model.options.halting
        and deepest > 1
        and all((result.decoder_steps == deepest).all() for result in results)
    ):
        warnings.warn(
            "no position of check's ids halted early, so it says nothing of threshold and halted; give ids "
            "on which some do",
            stacklevel=3,
        )


class _Case(NamedTuple):
    source: list[int]
    ids: list[int]
    logits: Array  # of the last positions

    def found(self, model: Model) -> Array:
        return model.forward(self.source, self.ids).logits[-len(self.logits) :]


def _advice(model: Model, cases: list[_Case], allowed: float) -> str:
    trial = cases[0]
    if len(trial.logits) > _TRIAL_POSITIONS:  # No position depends on later ones.
        trial = _Case(trial.source, trial.ids[:_TRIAL_POSITIONS], trial.logits[:_TRIAL_POSITIONS])
    tried = cache(trial.found)

    def distance(changed: Model) -> float:
        """By their angle, since logits that are merely smaller are no nearer."""
        found = tried(changed)
        return -float((found * trial.logits).sum() / (np.linalg.norm(found) or 1))

    def matches(changed: Model) -> bool:
        return bool(np.abs(tried(changed) - trial.logits).max() <= allowed) and all(
            np.abs(case.found(changed) - case.logits).max() <= allowed for case in cases
        )

    products = model.parameters * model.decoder.max_steps * (len(trial.source) + len(trial.ids))
    trials = min(_MOST_TRIALS, _MOST_PRODUCTS // products)
    if found := matching_changes(model.with_calibration(()), distance, matches, trials):
        return f"They would match with {', or with '.join(map(describe, found))}"
    return (
        "No other activation, norm, scale, positions, heads, injection or number of steps that was tried "
        "matches either. Run yours in float32, after .eval(). Then leave check out, and compare your layers' "
        "results with model.forward(source, ids, states=True).states, to find the first that differs"
    )
