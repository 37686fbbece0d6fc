"""Opening a model, as every public function does with its first argument."""

import copy
import warnings
from functools import cached_property
from os import PathLike
from typing import Literal, Self, Unpack

from utgen.choices import AllChoices, Encoder, WeightBits, checked
from utgen.cores import choosing
from utgen.cores.fitting import fitted, for_new_core
from utgen.cores.quantizing import Quantizer
from utgen.quality.agreement import Check, warn_of
from utgen.quality.overflow import finite_numbers
from utgen.store.folder import Core, is_core, read_core
from utgen_golden.formats.model_folder import on_hub, read_model
from utgen_golden.integer.model import IntegerModel
from utgen_golden.ir.values import Constant
from utgen_golden.passes.followers import with_followers
from utgen_golden.passes.pipeline import outline
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import CheckFailed, InputError
from utgen_hdl.compiler.capacity import Sizes
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.drafts import spare_slots
from utgen_hdl.compiler.pipeline import compile_model, default_lanes, require_counts
from utgen_hdl.config import MOST_SLOTS
from utgen_hdl.memory_port import MemoryPort

ModelLike = Model | str | PathLike[str]

MOST_SMALL_PARAMETERS = 20_000_000


class Subject:
    """A model in floats and in integers. Given a core's folder, these are the ones that it was built from.

    A core also makes the `choices` that were left open. `core` is None if a choice changes its numbers.
    The choice `core` gives a `target`: a core that exists, on which the model is to run. Without `download`,
    a model on the hub has only its shape.
    """

    def __init__(self, model: ModelLike, *, download: bool = True, **choices: Unpack[AllChoices]) -> None:
        self.choices = chosen = checked(choices)
        require_counts(chosen["lanes"], chosen["slots"])  # before minutes of loading
        self.target = read_core(chosen["core"]) if chosen["core"] else None
        if self.target:
            choosing.follow_target(chosen, self.target)
        elif chosen["general"]:
            choosing.require_dynamic_numbers(chosen)
        given, core = _opened(model, chosen, download)
        self.sizes = choosing.general_sizes(chosen, given)
        self.model = self._to_quantize = choosing.chosen_model(chosen, given, self.target)
        self.core = self.given_core = core if self.model is given else None
        self.weight_bits: WeightBits = chosen["weight_bits"] or 8
        self.port = self.target.port() if self.target else choosing.chosen_port(chosen, self.model)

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

    def for_chat(self) -> Self:
        """With replies that also end where the chat template ends a turn. Integers that exist are shared."""
        chatting = copy.copy(self)
        chatting.model = self.model.for_chat()
        if not self.has_built_in_ends:
            chatting._to_quantize = chatting.model
        return chatting

    @property
    def has_built_in_ends(self) -> bool:
        """Whether it runs on a core that exists, and that stops at this model's end ids and no others."""
        if self.target and not self.target.manifest.general:
            return self.target.integer_model().options.decoder.ends == self.model.options.decoder.ends
        return self.core is not None

    def prefer_port(self, **shape: int) -> None:
        """Where there is external memory, and nothing has chosen otherwise."""
        if self.port and not self.target:
            self.port = MemoryPort.choose(**shape | choosing.given_port(self.choices))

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
        return Quantizer(self._to_quantize, numbers, self.weight_bits)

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
                f"with {self.weight_bits}-bit weights, {check.nearness}. See what that "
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
        return outline(self._to_quantize, "dynamic" if dynamic else "static", self.weight_bits)

    @cached_property
    def built_design(self) -> Design | None:
        return self.core.design() if self.core else None

    @property
    def is_as_built(self) -> bool:
        """Whether it is a core, and no choice changes that."""
        return self.core is not None and self.design(outlined=True) is self.built_design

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
        if self.core and self.built_design:
            built = self.core.manifest
            placement = built.lanes, built.encoder, self.core.port(), built.slots, built.sizes
            if self._placement(lanes) == placement and self.choices["draft"] == built.draft:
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


def _opened(model: ModelLike, choices: AllChoices, download: bool) -> tuple[Model, Core | None]:
    """The model, and the core that it lies in, if that has the chosen numbers."""
    if isinstance(model, Model):
        return model, None
    if not isinstance(model, str | PathLike):
        raise InputError(f"the model is {model!r:.60}; give a folder, a name or a utgen.Model")
    if not is_core(model):
        context = None if choices["general"] else choices["context"]  # A general core's is only a limit.
        return read_model(model, context, weights=download or not on_hub(model)), None
    core = read_core(model)
    own, built = core.model(), core.manifest
    choosing.follow_core(choices, core)
    has_numbers = (choices["numbers"], choices["weight_bits"]) == (built.numbers, built.weight_bits)
    return own, core if has_numbers else None
