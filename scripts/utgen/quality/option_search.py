"""Finds the options under which a model gives a user's logits, among those that weights cannot show."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, get_args

from utgen_golden.model.options import Activation, Halted, NormName, NormPlace, Options, Positions
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import InputError

Changes = Mapping[str, object]
"""New values by their keys of `model.toml`, such as `rotary.base`. None is the default."""

_FLOAT32_EPSILON = 2.0**-23  # what PyTorch's RMS norm takes if it is given none
_STEPS = (*range(1, 13), 16, 20, 24, 32)


def matching_changes(
    model: Model, distance: Callable[[Model], float], matches: Callable[[Model], bool], trials: int
) -> list[Changes]:
    """Every single change that `matches`. Failing that, the nearest of them are tried with a second."""
    singles = list(islice(_further(model, {}), trials))
    found = [changes for changes, changed in singles if matches(changed)]
    trials -= len(singles)
    for first, nearer in sorted(singles, key=lambda single: distance(single[1])):
        if found or not trials:
            break
        doubles = list(islice(_further(nearer, first), trials))
        found = [changes for changes, changed in doubles if matches(changed)]
        trials -= len(doubles)
    return found


def describe(changes: Changes) -> str:
    return " and ".join(
        f"no {key}" if value is None else f"{key} = {value!r}" for key, value in changes.items()
    )


def _further(model: Model, earlier: Changes) -> Iterator[tuple[Changes, Model]]:
    """The model under each further change that its tensors allow."""
    for changes in _changes(model):
        with suppress(InputError):
            options = _changed(model.options, changes)
            if options.stated() != model.options.stated() and earlier.keys().isdisjoint(changes):
                yield {**earlier, **changes}, model.with_options(options)


def _changes(model: Model) -> Iterator[Changes]:
    options, width = model.options, model.width
    head_size = model.decoder.layers[0].self_attention.head_size
    gainless = list(options.gainless_norms)
    values: dict[str, Any] = {
        "norm_epsilon": (1e-5, 1e-6, _FLOAT32_EPSILON, 1e-8, 1e-12, 1e-3),
        "activation": get_args(Activation),
        "coordinates": ("attention", "state", "embedding"),
        "positions": get_args(Positions),
        "norm": ("layer", "rms"),
        "norm_place": get_args(NormPlace),
        "gate_half": ("first", "second") if options.gated else (),
        "embedding_scale": (1.0, width**0.5),
        "output_scale": (1.0, width**-0.5),
        "score_scale": (None, 1.0, 1 / head_size),
        "heads": [heads for heads in range(1, 65) if width % heads == 0],
        "gainless_norms": [sorted({*gainless} ^ {name}) for name in get_args(NormName)],
        "inner_steps": range(1, 9) if options.inner_steps else (),
        "decoder.max_steps": _STEPS,
        "encoder.max_steps": _STEPS if options.encoder else (),
    }
    if options.positions == "rotary":
        values["rotary.pairs"] = ("halves", "adjacent")
        values["rotary.base"] = (1e3, 1e4, 5e4, 1e5, 5e5, 1e6)
        values["rotary.size"] = (None, head_size // 2, head_size // 4 or None)
    if options.halting:
        values["halting.halted"] = get_args(Halted)
        values["halting.mix"] = ("sum", "blend", "last")
        values["halting.rule"] = ("act", "survival")
        values["halting.threshold"] = (0.5, 0.9, 0.95, 0.99, 1.0)
        values["halting.remainder_at_cap"] = (True, False)
    yield from ({key: value} for key in values for value in values[key])
    for injection, state in [
        ("none", "embedding"),
        ("add", "embedding"),
        ("add", "zero"),
        ("linear", "zero"),
    ]:
        wanted = {"injection": injection, "initial_state": state}
        yield {key: value for key, value in wanted.items() if value != getattr(options, key)}
    if not options.head_norm:
        yield {"head_norm": True, "gainless_norms": [*gainless, "heads"]}
    if options.encoder:
        yield from ({"encoder.max_steps": steps, "decoder.max_steps": steps} for steps in _STEPS)


def _changed(options: Options, changes: Changes) -> Options:
    keys = options.model_dump(exclude_none=True)
    for key, value in changes.items():
        table, _, name = key.rpartition(".")
        (keys.setdefault(table, {}) if table else keys)[name] = value
    for table in ("rotary", "relative"):
        if keys["positions"] != table:
            keys.pop(table, None)
    return Options.parse(keys)
