"""A model's integers and their check. A large model's take most of a minute, and so are kept in the cache."""

import json
from dataclasses import asdict
from functools import cached_property
from importlib.metadata import version

import numpy as np

import utgen
import utgen_golden
from utgen.choices import Numbers
from utgen.quality.agreement import Check, Judge
from utgen.quality.overflow import finite_numbers
from utgen.store.integrity import source_digests
from utgen_golden.formats import integer_file
from utgen_golden.integer.model import IntegerModel
from utgen_golden.passes.followers import find_followers
from utgen_golden.reference.model import Model
from utgen_golden.support.large import pieces, sha256
from utgen_tb.tools import cache

KEPT_PARAMETERS = range(20_000_000, 2_000_000_000)  # Fewer are quick, and more would fill a disk.
MODELS_KEPT = 6
_LIBRARIES = ("numpy", "tokenizers", "jinja2")


class Quantizer:
    def __init__(self, model: Model, numbers: Numbers, weight_bits: int) -> None:
        model.require_weights()
        self._model = model
        self._numbers = numbers
        self._weight_bits = weight_bits
        self.judge = Judge(model, weight_bits)

    @cached_property
    def integer(self) -> IntegerModel:
        if self._model.parameters not in KEPT_PARAMETERS:
            return self._quantized()
        if found := cache.unarchive("integers", self.key):
            return integer_file.from_bytes(found["integers"])
        integer = self._quantized()
        cache.archive("integers", self.key, {"integers": integer_file.to_pieces(integer)}, MODELS_KEPT)
        return integer

    @cached_property
    def check(self) -> Check:
        if self._model.parameters not in KEPT_PARAMETERS:
            return self._checked()

        def make() -> dict[str, bytes]:
            return {"checks": json.dumps(asdict(self._checked())).encode()}

        return Check(**json.loads(cache.archived("checks", self.key, make, MODELS_KEPT)["checks"]))

    @cached_property
    def followers(self) -> np.ndarray:
        """For a core that drafts."""
        if self._model.parameters not in KEPT_PARAMETERS:
            return find_followers(self._model)

        def make() -> dict[str, bytes]:
            return {"followers": find_followers(self._model).tobytes()}

        table = cache.archived("followers", self.key, make, MODELS_KEPT)["followers"]
        return np.frombuffer(table, np.int32)[:, None]

    def _quantized(self) -> IntegerModel:
        with finite_numbers():
            return self.judge.choose() if self._numbers == "auto" else self.judge.quantize(self._numbers)

    def _checked(self) -> Check:
        with finite_numbers():
            return self.judge.check(self.integer)

    @cached_property
    def key(self) -> str:
        """A digest of all that the integers and their check depend on."""
        model = self._model
        tensors = [
            (name, tensor.shape, tensor.dtype.name, sha256(pieces(tensor)))
            for name, tensor in model.tensors.items()
        ]
        texts = model.options.model_dump(), model.calibration, model.tokenizer and model.tokenizer.files
        code = source_digests(utgen, utgen_golden), [*map(version, _LIBRARIES)]
        return cache.digest(tensors, texts, self._numbers, self._weight_bits, code)
