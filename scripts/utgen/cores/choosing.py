"""Settling the choices that a user left open: by a core that exists, or by what suits the model."""

import warnings
from dataclasses import asdict
from typing import Any, cast

from utgen.choices import AllChoices, NumberChoices, PortChoices
from utgen.store.folder import Core
from utgen.store.manifest import Manifest
from utgen_golden.formats.samples import read_calibration
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import InputError, flag
from utgen_hdl.compiler.capacity import DEFAULT_POSITIONS, Sizes
from utgen_hdl.memory_port import MemoryPort

_BUILT_IN = ("lanes", "slots", "encoder", "memory", "general", "max_width", "max_instructions")


def follow_core(choices: AllChoices, core: Core) -> None:
    """For the model in a core's folder. What is not chosen is as that core has it."""
    built, context = core.manifest, choices["context"]
    _follow_numbers(choices, built)
    if built.general and choices["core"]:
        choices["context"] = context  # The core's was only a limit.
    elif built.general:
        require_dynamic_numbers(choices)
        choices["general"] = True
        choices["max_width"] = choices["max_width"] or built.general.max_width
        choices["max_instructions"] = choices["max_instructions"] or built.general.max_instructions
    choices["lanes"] = choices["lanes"] or built.lanes
    choices["encoder"] = choices["encoder"] or built.encoder
    choices["memory"] = choices["memory"] or ("external" if built.memory or choices["general"] else "chip")
    choices["slots"] = choices["slots"] or built.slots
    choices["draft"] = choices["draft"] or built.draft
    if (port := core.port()) and choices["memory"] == "external":
        choices.update(cast(PortChoices, asdict(port) | given_port(choices)))


def follow_target(choices: AllChoices, target: Core) -> None:
    """For another model that is to run on `target`. A general core leaves it all but the kind of numbers."""
    for name in (*_BUILT_IN, *PortChoices.__annotations__):
        if choices.get(name):
            raise InputError(f"{flag(name)} cannot change {target.folder}, which is built; leave it out")
    if target.manifest.general:
        require_dynamic_numbers(choices)
        return
    if choices["draft"] == "off" and target.manifest.guesses:
        raise InputError(f"--draft cannot change {target.folder}, whose program is built in; leave it out")
    _follow_numbers(choices, target.manifest)


def require_dynamic_numbers(choices: NumberChoices) -> None:
    if choices["numbers"] == "static":
        raise InputError("a general core has dynamic numbers; leave out --numbers")
    choices["numbers"] = "dynamic"


def general_sizes(choices: AllChoices, model: Model) -> Sizes | None:
    """Of a new general core, if one is chosen."""
    if not choices["general"]:
        for name in filter(choices.get, ("max_width", "max_instructions")):
            raise InputError(f"{flag(name)} is for a general core; give --general too")
        return None
    if choices["memory"] == "chip":
        raise InputError("a general core has external memory; leave out --memory")
    if choices["encoder"] == "host":
        raise InputError("a general core runs the encoder itself; leave out --encoder")
    choices["context"] = context = choices["context"] or max(DEFAULT_POSITIONS, _positions(model))
    choices["memory"] = "external"
    return Sizes(context, choices["max_width"], choices["max_instructions"])


def chosen_model(choices: AllChoices, model: Model, target: Core | None) -> Model:
    """With the chosen context, steps, penalty and samples; the very same model if they change nothing."""
    if context := choices["context"]:
        model = _within(model, context) if choices["general"] else model.with_context(context)
    elif target and target.manifest.context:
        model = _within(model, target.manifest.context)
    if (steps := choices["steps"]) and (deeper := model.with_steps(steps)).options != model.options:
        model = deeper
    if choices["repetition_penalty"] is not None:
        model = model.with_repetition_penalty(choices["repetition_penalty"])
    if (path := choices["calibration"]) is not None:
        if not (samples := read_calibration(path, model)):
            raise InputError(f"{path} is empty; it needs sample inputs, one a line")
        model = model.with_calibration(samples)
    _warn_if_past_training(model)
    if model.options.needs_dynamic_numbers and choices["numbers"] == "static":
        raise InputError("a published model's ranges are too wide for static numbers; leave out --numbers")
    return model


def chosen_port(choices: AllChoices, model: Model) -> MemoryPort | None:
    """None, with all memory on chip."""
    memory = choices["memory"] or ("chip" if model.options.suits_the_chip else "external")
    if memory == "external":
        return MemoryPort.choose(**given_port(choices))
    for name in given_port(choices):
        raise InputError(f"{flag(name)} is for a core with external memory; give --memory external too")
    return None


def given_port(choices: AllChoices) -> dict[str, Any]:
    port = PortChoices.__annotations__
    return {name: value for name, value in choices.items() if name in port and value is not None}


def _follow_numbers(choices: NumberChoices, built: Manifest) -> None:
    """What decides the integers, and is not chosen, is as the core has it."""
    choices["context"] = choices["context"] or built.context
    choices["weight_bits"] = choices["weight_bits"] or built.weight_bits
    if choices["numbers"] == "auto":
        choices["numbers"] = built.numbers


def _within(model: Model, positions: int) -> Model:
    """With as many of a general core's `positions` as it was made for."""
    if trained := model.checkpoint.trained_length:
        return model.with_context(min(trained, positions))
    return model.with_context(positions) if _positions(model) > positions else model


def _positions(model: Model) -> int:
    return max(stack.max_length for stack in (model.encoder, model.decoder) if stack)


def _warn_if_past_training(model: Model) -> None:
    context, trained = model.decoder.max_length, model.checkpoint.trained_length
    if trained and context > trained:
        warnings.warn(
            f"the context is {context:,} positions, but the model was not trained so far: its config.json "
            f"gives {trained:,}. Past that, its replies may be poor",
            stacklevel=1,
        )
