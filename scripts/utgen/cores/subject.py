"""Opening a model, as every public function does with its first argument."""

import random
import reprlib
import warnings
from collections.abc import Sequence, Sized
from functools import cached_property
from os import PathLike
from pathlib import Path

from utgen.cores.folder import MANIFEST, Core, Encoder, read_core
from utgen_golden.formats.model_folder import read_model
from utgen_golden.formats.samples import read_calibration
from utgen_golden.integer.model import IntegerModel
from utgen_golden.quantizer import quantize
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_inputs
from utgen_hdl.compiler.design import Design, compile_model
from utgen_support.errors import CheckFailed, InputError

__all__ = ["CheckFailed", "InputError", "Inputs", "Model", "ModelLike", "Subject", "load"]

ModelLike = Model | str | PathLike[str]
Inputs = str | Sequence[str | Sequence[int]]


class Subject:
    """A model in floats and in integers. Given a core's folder, these are the ones that it was built from."""

    def __init__(self, model: ModelLike, calibration: str | PathLike[str] | None = None) -> None:
        self.core: Core | None = None
        if isinstance(model, Model):
            self.model = model
        elif Path(model, MANIFEST).is_file():
            self.core = read_core(model)
            self.model = self.core.model()
        else:
            self.model = read_model(model)
        if calibration is not None:
            if not isinstance(calibration, str | PathLike):
                raise InputError("calibration must be the path of a file of sample inputs")
            if not (samples := read_calibration(calibration, self.model)):
                raise InputError(f"{calibration} is empty; it needs sample inputs, one a line")
            self.model, self.core = Model(self.model.options, self.model.tensors, samples), None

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
        return quantize(self.model)

    @cached_property
    def built_design(self) -> Design | None:
        return self.core.design() if self.core else None

    def design(self, lanes: int | None = None, encoder: Encoder | None = None) -> Design:
        """What is not given is as in the core, if this came from one, and otherwise the default."""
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


def load(model: ModelLike) -> Model:
    """Read a model's or a core's folder, or a bundled example by its name. A `Model` is returned as it is."""
    return Subject(model).model
