"""Opening a model, as every public function does with its first argument."""

import random
import reprlib
import warnings
from collections.abc import Sequence, Sized
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Unpack

from utgen.cores.choices import CoreChoices, Encoder, checked
from utgen.cores.folder import MANIFEST, Core, read_core
from utgen_golden.formats.model_folder import read_model
from utgen_golden.formats.samples import read_calibration
from utgen_golden.integer.model import IntegerModel
from utgen_golden.model.options import Options
from utgen_golden.quantizer import quantize
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_inputs
from utgen_hdl.compiler.design import Design, compile_model
from utgen_support.errors import InputError
from utgen_support.limits import finite_numbers

ModelLike = Model | str | PathLike[str]
Inputs = str | Sequence[str | Sequence[int]]

_RANDOM_LENGTH = 16


class Subject:
    """A model in floats and in integers. Given a core's folder, these are the ones that it was built from."""

    def __init__(self, model: ModelLike, **choices: Unpack[CoreChoices]) -> None:
        self.choices = checked(choices)
        if self.choices["memory"] == "external":
            raise InputError("this release builds no core with external memory; give --memory chip")
        if self.choices["numbers"] == "dynamic":
            raise InputError("this release has no dynamic numbers; give --numbers static")
        self.core: Core | None = None
        if isinstance(model, Model):
            self.model = model
        elif Path(model, MANIFEST).is_file():
            self.core = read_core(model)
            self.model = self.core.model()
        else:
            self.model = read_model(model)
        if (chosen := _as_chosen(self.model, self.choices)) is not self.model:
            self.model, self.core = chosen, None

    def distrust_unrecorded_core(self) -> None:
        """Quantize again if nothing shows that the core's float model is still the one it was built from."""
        if self.core and not self.core.digests:
            self.choices["lanes"] = self.choices["lanes"] or self.core.manifest.lanes
            self.core = None

    @cached_property
    def integer(self) -> IntegerModel:
        if self.core:
            return self.core.integer_model()
        if not self.model.calibration:
            warnings.warn(
                "the model has no calibration inputs, so seeded random ids set its number ranges; for the "
                "best accuracy, put real inputs in its calibration.txt, one a line",
                stacklevel=1,
            )
        with finite_numbers():
            return quantize(self.model)

    @cached_property
    def built_design(self) -> Design | None:
        return self.core.design() if self.core else None

    def design(self, lanes: int | None = None, encoder: Encoder | None = None) -> Design:
        """What is neither given nor chosen is as in the core, if this came from one, or the default."""
        lanes = self.choices["lanes"] if lanes is None else lanes
        encoder = encoder or self.choices["encoder"]
        if self.core is None or self.built_design is None:
            return compile_model(self.integer, lanes, encoder or "chip")
        built = self.core.manifest
        if lanes in (None, built.lanes) and encoder in (None, built.encoder):
            return self.built_design
        return compile_model(self.integer, built.lanes if lanes is None else lanes, encoder or built.encoder)

    def parse(self, inputs: Inputs, ids: bool = False) -> list[list[int]]:
        """Each input is text in the model's symbols, or with `ids` numbers in text, or a list of ids."""
        parsed = []
        for given in [inputs] if isinstance(inputs, str) else inputs:
            try:
                if isinstance(given, str):
                    parsed.append(self.model.parse(given, ids))
                elif isinstance(given, Sized):
                    parsed.append(self.model.check_input(given))
                else:
                    raise InputError("give text or a list of ids for each input, as in [[1, 2, 3]]")
            except InputError as error:
                raise InputError(f"input {reprlib.repr(given)}: {error}") from None
        return parsed

    def samples(self, count: int, seed: int = 0) -> list[list[int]]:
        """Up to `count` of the model's calibration inputs, or random ones if it has none."""
        if texts := self.model.calibration:
            return self.parse(random.Random(seed).sample(texts, min(count, len(texts))))
        return random_inputs(self.model, count, seed)

    def short_samples(self, count: int, longest: int) -> list[list[int]]:
        """Samples cut to `longest`. Random ones stand for no real input, and so are shorter still."""
        length = longest if self.model.calibration else min(longest, _RANDOM_LENGTH)
        return [ids[:length] for ids in self.samples(count)]


def _as_chosen(model: Model, choices: CoreChoices) -> Model:
    """The model with the chosen context and calibration inputs; the very same one if they change nothing."""
    if choices["context"] is not None:
        model = _with_context(model, choices["context"])
    if (path := choices["calibration"]) is not None:
        if not (samples := read_calibration(path, model)):
            raise InputError(f"{path} is empty; it needs sample inputs, one a line")
        model = Model(model.options, model.tensors, samples)
    return model


def _with_context(model: Model, context: int) -> Model:
    keys = model.options.model_dump(exclude_none=True)
    for stack in keys.keys() & {"encoder", "decoder"}:
        keys[stack]["max_length"] = int(context)
    try:
        if (options := Options.parse(keys)) == model.options:
            return model
        room = context if model.encoder else context - 1
        samples = [text for text in model.calibration if len(model.parse(text)) <= room]
        return Model(options, model.tensors, samples)
    except InputError as error:
        raise InputError(f"the model cannot have a context of {context}: {error}") from None
