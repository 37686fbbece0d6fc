"""Opening a model, as every public function does with its first argument."""

import random
import reprlib
import warnings
from collections.abc import Sequence, Sized
from dataclasses import asdict
from functools import cached_property
from os import PathLike
from typing import Any, Literal, Self, Unpack, cast

from utgen.choices import AllChoices, Encoder, PortChoices, WeightBits, checked
from utgen.cores.fitting import (
    fitted,
    follow_numbers,
    follow_target,
    for_new_core,
    require_dynamic_numbers,
    within,
)
from utgen.cores.prompts import as_prompt
from utgen.cores.quantizing import Quantizer
from utgen.cores.recordings import recordings
from utgen.quality.agreement import Check, warn_of
from utgen.quality.overflow import finite_numbers
from utgen.store.folder import Core, is_core, read_core
from utgen_golden.formats.model_folder import on_hub, read_model
from utgen_golden.formats.samples import read_calibration
from utgen_golden.integer.model import IntegerModel
from utgen_golden.ir.values import Constant
from utgen_golden.model.sources import cut
from utgen_golden.passes.followers import with_followers
from utgen_golden.passes.pipeline import outline
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_inputs
from utgen_golden.support.errors import CheckFailed, InputError, flag, prefixed
from utgen_hdl.compiler.capacity import DEFAULT_POSITIONS, Sizes
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.drafts import spare_slots
from utgen_hdl.compiler.pipeline import compile_model, default_lanes, require_counts
from utgen_hdl.config import MOST_SLOTS
from utgen_hdl.memory_port import MemoryPort

ModelLike = Model | str | PathLike[str]
Inputs = str | PathLike[str] | Sequence[str | PathLike[str] | Sequence[int]]

MOST_SMALL_PARAMETERS = 20_000_000
_RANDOM_LENGTH = 16


class Subject:
    """A model in floats and in integers. Given a core's folder, these are the ones that it was built from.

    A core also makes the `choices` that were left open. `core` is None if a choice changes its numbers.
    The choice `core` gives a `target`: a core that exists, on which the model is to run. Without `download`,
    a model on the hub has only its shape.
    """

    def __init__(self, model: ModelLike, *, download: bool = True, **choices: Unpack[AllChoices]) -> None:
        self.choices = checked(choices)
        require_counts(self.choices["lanes"], self.choices["slots"])  # before minutes of loading
        self.target = read_core(self.choices["core"]) if self.choices["core"] else None
        if self.target:
            follow_target(self.choices, self.target)
        elif self.choices["general"]:
            require_dynamic_numbers(self.choices)
        self.core: Core | None = None
        self._built_port: MemoryPort | None = None
        if isinstance(model, Model):
            self.model = model
        elif not isinstance(model, str | PathLike):
            raise InputError(f"the model is {model!r:.60}; give a folder, a name or a utgen.Model")
        elif is_core(model):
            self.core = read_core(model)
            self.model = self.core.model()
            self._follow(self.core)
        else:
            self.model = read_model(model, self._own_context, weights=download or not on_hub(model))
        self.sizes = self._chosen_sizes()
        if (chosen := _as_chosen(self._in_context(), self.choices)) is not self.model:
            self.model = chosen
            self.core = None
        self.given_core = self.core
        _warn_if_past_training(self.model)
        if self.model.options.needs_dynamic_numbers and self.choices["numbers"] == "static":
            raise InputError(
                "a published model's ranges are too wide for static numbers; leave out --numbers"
            )
        self.weight_bits: WeightBits = self.choices["weight_bits"] or 8
        self.port = self._chosen_port()

    @classmethod
    def to_measure(cls, model: ModelLike, *, download: bool = True, **choices: Unpack[AllChoices]) -> Self:
        """For a command that only tells what a model's integers cost or lose, and so never refuses drift."""
        choices["allow_drift"] = True
        return cls(model, download=download, **choices)

    @classmethod
    def to_build(cls, model: ModelLike, **choices: Unpack[AllChoices]) -> Self:
        """For a command that writes a core or an image. Its integers must be those of its float model."""
        subject = cls(model, **choices)
        subject.model.require_computed_settings()
        if subject.core and not subject.core.records_its_model:
            subject.core = None
        return subject

    def _follow(self, core: Core) -> None:
        choices = self.choices
        built = core.manifest
        self._built_port = core.port()
        context = choices["context"]
        follow_numbers(choices, built)
        if built.general and self.target:
            choices["context"] = context  # The core's was only a limit.
        elif built.general:
            require_dynamic_numbers(choices)
            choices["general"] = True
            choices["max_width"] = choices["max_width"] or built.general.max_width
            choices["max_instructions"] = choices["max_instructions"] or built.general.max_instructions
        choices["lanes"] = choices["lanes"] or built.lanes
        choices["encoder"] = choices["encoder"] or built.encoder
        choices["memory"] = choices["memory"] or (
            "external" if built.memory or choices["general"] else "chip"
        )
        choices["slots"] = choices["slots"] or built.slots
        choices["draft"] = choices["draft"] or built.draft
        if self._built_port and choices["memory"] == "external":
            choices.update(cast(PortChoices, asdict(self._built_port) | self._given_port()))
        if (choices["numbers"], choices["weight_bits"]) != (built.numbers, built.weight_bits):
            self.core = None

    @property
    def _own_context(self) -> int | None:
        """That of a general core is only a limit."""
        return None if self.choices["general"] else self.choices["context"]

    def _chosen_sizes(self) -> Sizes | None:
        """Of a new general core."""
        choices = self.choices
        if not choices["general"]:
            for name in filter(choices.get, ("max_width", "max_instructions")):
                raise InputError(f"{flag(name)} is for a general core; give --general too")
            return None
        if choices["memory"] == "chip":
            raise InputError("a general core has external memory; leave out --memory")
        if choices["encoder"] == "host":
            raise InputError("a general core runs the encoder itself; leave out --encoder")
        lengths = [stack.max_length for stack in (self.model.encoder, self.model.decoder) if stack]
        choices["context"] = context = choices["context"] or max(DEFAULT_POSITIONS, *lengths)
        choices["memory"] = "external"
        return Sizes(context, choices["max_width"], choices["max_instructions"])

    def _in_context(self) -> Model:
        if self.sizes:
            return within(self.model, self.sizes.context)
        if context := self.choices["context"]:
            return self.model.with_context(context)
        if self.target and (most := self.target.manifest.context):
            return within(self.model, most)
        return self.model

    def _given_port(self) -> dict[str, Any]:
        port = PortChoices.__annotations__
        return {name: value for name, value in self.choices.items() if name in port and value is not None}

    def prefer_port(self, **shape: int) -> None:
        """Where there is external memory, and nothing has chosen otherwise."""
        if self.port and not self.target:
            self.port = MemoryPort.choose(**shape | self._given_port())

    def _chosen_port(self) -> MemoryPort | None:
        """None, with all memory on chip."""
        if self.target:
            return self.target.port()
        given = self._given_port()
        if (
            self.choices["memory"] or ("chip" if self.model.options.suits_the_chip else "external")
        ) == "external":
            return MemoryPort.choose(**given)
        for name in given:
            raise InputError(f"{flag(name)} is for a core with external memory; give --memory external too")
        return None

    @cached_property
    def numbers(self) -> Literal["static", "dynamic"]:
        """Only `auto`, for a model that could have static ones, needs the weights to tell."""
        if self.choices["numbers"] != "auto":
            return self.choices["numbers"]
        return "dynamic" if self.model.options.needs_dynamic_numbers else self.integer.formats.name

    @cached_property
    def integer(self) -> IntegerModel:
        """Integers that drift from float are refused, unless that is allowed or a core has them already."""
        if self.core:
            return self.core.integer_model()
        self.warn_if_uncalibrated(self.quantizer.integer)
        if not self.choices["allow_drift"]:
            self._refuse_drift(self.quantizer.check)
        return self.quantizer.integer

    @cached_property
    def quantizer(self) -> Quantizer:
        numbers = "dynamic" if self.model.options.needs_dynamic_numbers else self.choices["numbers"]
        return Quantizer(self.model, numbers, self.weight_bits)

    def warn_if_uncalibrated(self, integer: IntegerModel) -> None:
        if not integer.formats.dynamic and not self.model.calibration:
            warnings.warn(
                "the model has no calibration inputs, so seeded random ids set its number ranges; for the "
                "best accuracy, put real inputs in its calibration.txt, one a line",
                stacklevel=1,
            )

    def check(self) -> Check:
        """How near the integer model is to the float model, for a command that builds with it."""
        with finite_numbers():
            check = self.quantizer.judge.check(self.integer) if self.core else self.quantizer.check
        self._refuse_drift(check)
        warn_of(check.drift)
        if self.weight_bits < 8 and check.is_far and not check.drift:
            warnings.warn(
                f"with four-bit weights, {check.nearness}. See what that "
                "costs with `utgen evaluate`, or give --weight-bits 8",
                stacklevel=1,
            )
        return check

    def _refuse_drift(self, check: Check) -> None:
        if check.drift and not self.choices["allow_drift"]:
            raise CheckFailed(f"{check.drift} To go on all the same, give --allow-drift.")

    @property
    def is_small(self) -> bool:
        """Whether the model is worth quantizing and running just to tell its cost."""
        model = self.model
        return (
            model.has_weights and model.options.suits_the_chip and model.parameters <= MOST_SMALL_PARAMETERS
        )

    @cached_property
    def outline(self) -> IntegerModel:
        """All that a core's cost depends on. It may have no integers, and then cannot run."""
        if self.core or self.is_small:
            return self.integer
        dynamic = self.model.options.needs_dynamic_numbers or self.choices["numbers"] == "dynamic"
        return outline(self.model, "dynamic" if dynamic else "static", self.weight_bits)

    @cached_property
    def built_design(self) -> Design | None:
        return self.core.design() if self.core else None

    @property
    def may_draft(self) -> bool:
        """It is known without compiling that most cores do not."""
        if self.target:
            return self.target.design().slots.drafts
        if self.port is None or self.choices["draft"] == "off":
            return False
        lanes = self.choices["lanes"] or default_lanes(self.outline, self.port)
        return spare_slots(self.choices["slots"] or MOST_SLOTS, lanes, self.weight_bits, self.port) > 0

    def design(self, lanes: int | None = None, *, outlined: bool = False) -> Design:
        """The core's own, unless another placement is chosen. An `outlined` one cannot run."""
        if self.target:
            return fitted(self._drafting(self.outline if outlined else self.integer), self.target)
        built = self.core and self.core.manifest
        chosen = self._placement(lanes)
        if (
            built
            and self.built_design
            and chosen == (built.lanes, built.encoder, self._built_port, built.slots, built.sizes)
            and (self.choices["draft"] == built.draft)
        ):
            return self.built_design
        return self._compile(self.outline if outlined else self.integer, lanes)

    def new_design(self, lanes: int | None = None, encoder: Encoder | None = None) -> Design:
        """For new Verilog, which a stored design would not describe."""
        return self._compile(self.integer, lanes, encoder)

    def _compile(self, model: IntegerModel, lanes: int | None, encoder: Encoder | None = None) -> Design:
        return compile_model(self._drafting(for_new_core(model)), *self._placement(lanes, encoder))

    def _drafting(self, model: IntegerModel) -> IntegerModel:
        """With followers, unless drafts are off. A core's own stay."""
        if self.choices["draft"] == "off":
            return with_followers(model, None)
        table = Constant((model.vocabulary, 1), lambda: self.quantizer.followers)
        return with_followers(model, model.followers or table)

    def _placement(
        self, lanes: int | None, encoder: Encoder | None = None
    ) -> tuple[int | None, Encoder, MemoryPort | None, int | None, Sizes | None]:
        """What is neither given nor chosen takes its default."""
        lanes = self.choices["lanes"] if lanes is None else lanes
        return (
            lanes,
            encoder or self.choices["encoder"] or "chip",
            self.port,
            self.choices["slots"],
            self.sizes,
        )

    def parse(self, inputs: Inputs, ids: bool = False, chat: bool = False) -> list[list[int]]:
        """Each input is text in the model's symbols, or with `ids` numbers in text, or a list of ids.

        For a speech model it is a sound file, which gives a request for each of its pieces.
        """
        if self.model.options.speech:
            return [
                source
                for recording in recordings(self.model, listed(inputs), ids or chat)
                for source in recording.sources()
            ]
        parsed = []
        for given in listed(inputs):
            with prefixed(f"input {reprlib.repr(given)}"):
                if isinstance(given, str):
                    parsed.append(self.model.parse(given, ids, chat))
                elif chat:
                    raise InputError("a chat template takes text, and not ids")
                elif isinstance(given, Sized):
                    parsed.append(self.model.check_input(given))
                else:
                    raise InputError("give text or a list of ids for each input, as in [[1, 2, 3]]")
        return parsed

    def samples(self, count: int, seed: int = 0) -> list[list[int]]:
        """Up to `count` of the model's calibration inputs, or random ones if it has none."""
        if texts := self.model.calibration:
            drawn = self.parse(random.Random(seed).sample(texts, min(count, len(texts))))
            return [as_prompt(self.model, ids) for ids in drawn]
        return random_inputs(self.model, count, seed)

    def short_samples(self, count: int, longest: int) -> list[list[int]]:
        """Samples cut to `longest`. Random ones stand for no real input, and so are shorter still."""
        length = longest if self.model.calibration else min(longest, _RANDOM_LENGTH)
        return [cut(self.model.options, ids, length) for ids in self.samples(count)]

    def require_text(self, command: str) -> None:
        """For a command that takes text and gives tokens."""
        if self.model.options.is_all_encoder:
            raise InputError(f"`utgen {command}` is for a model that writes text after text; {self.its_use}")

    @property
    def its_use(self) -> str:
        options = self.model.options
        if options.pooling:
            return f"this one is for `utgen {'embed' if options.embeds else 'classify'}`"
        return f"this one {'takes speech' if options.speech else 'writes text'}, and is for `utgen decode`"


def listed(inputs: Inputs) -> list[str | PathLike[str] | Sequence[int]]:
    return [inputs] if isinstance(inputs, str | PathLike) else list(inputs)


def _warn_if_past_training(model: Model) -> None:
    context, trained = model.decoder.max_length, model.checkpoint.trained_length
    if trained and context > trained:
        warnings.warn(
            f"the context is {context:,} positions, but the model was not trained so far: its config.json "
            f"gives {trained:,}. Past that, its replies may be poor",
            stacklevel=1,
        )


def _as_chosen(model: Model, choices: AllChoices) -> Model:
    """The model with the chosen steps, penalty and samples; the very same one if they change nothing."""
    if (steps := choices["steps"]) and (deeper := model.with_steps(steps)).options != model.options:
        model = deeper
    if choices["repetition_penalty"] is not None:
        model = model.with_repetition_penalty(choices["repetition_penalty"])
    if (path := choices["calibration"]) is not None:
        if not (samples := read_calibration(path, model)):
            raise InputError(f"{path} is empty; it needs sample inputs, one a line")
        model = model.with_calibration(samples)
    return model
