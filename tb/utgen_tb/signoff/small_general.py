"""The small general core, and the models that between them use each of its features and fill its capacity."""

import random
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import count, islice
from typing import Any

import numpy as np

from utgen_golden.model.options import MAX_STEPS, Options
from utgen_golden.model.settings import Settings
from utgen_golden.numbers import WEIGHT_BITS
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import draw_model, random_inputs, random_model
from utgen_golden.support.errors import InputError
from utgen_hdl.compiler.capacity import Sizes, capacity_for
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.memory_port import MemoryPort
from utgen_tb.core.succession import Guest
from utgen_tb.signoff.fixture import Suite
from utgen_tb.signoff.soak import draw_settings, with_own_followers


class ShallowRings(MemoryPort):
    """A small model would never fill a ring of the usual depth."""

    def ring_depth(self, size: int, *, is_buffer: bool) -> int:
        return 16 if is_buffer else 8


_GEOMETRY, _SLOTS, _GUESSES = Geometry(2, 8), 3, 2
_PORT = ShallowRings(bus_bits=32, address_bits=40, burst_beats=8)
_WIDTH, _POSITIONS, _HEADS, _LAYERS, _IDS, _MARKS = 14, 19, 8, 5, 250, 150
_CAPACITY = capacity_for(Sizes(_POSITIONS, _WIDTH, 250), _GEOMETRY, _SLOTS, _PORT, _GUESSES)._replace(
    heads=_HEADS,
    rows=_IDS,
    head_stride=7,
    group_stride=13,
    layers=_LAYERS,
    modes=31,
    terms=55,
    resident_words=11,
    pages=31,
    marks=_MARKS,
)
_DRAWN_GUESTS, _TALKERS_INPUTS = 48, 6

_TINY = {"width": 4, "heads": 2, "transition": 3, "vocabulary": 5, "max_length": 3, "max_steps": 1}
_FLAT = _TINY | {"encoder": False, "halting": False, "start": None}
_PUBLISHED = _TINY | {"halting": False, "coordinates": "embedding", "learned_tables": True}
_LLAMA = {"norm": "rms", "norm_place": "pre", "activation": "silu", "gated": True, "positions": "rotary"}
_GROUPED = {"heads": 6, "key_value_heads": 2, "head_size": 2}

# It talks, halts and drafts, and gets every test.
_TALKER = (
    _FLAT
    | _LLAMA
    | {"halting": True, "halting_rule": "survival", "mix": "last", "max_steps": 2, "end": (5, 10)}
    | {"width": 6, "key_value_heads": 1, "head_size": 4, "vocabulary": 13, "max_length": 7}
)
# The paper's model, with what the talker lacks.
_TRANSLATOR = (
    _TINY
    | {"transition": 35, "source_length": 5, "max_steps": 3, "kernels": (2, 1), "end": 3, "mix": "blend"}
    | {"activation": "gelu", "injection": "linear", "norm_place": "sandwich", "positions": "relative"}
)
# What a draw seldom gives: heads that share K and V, past the length from which their weights are spilled.
_DRAWN_SHAPES: tuple[dict[str, Any], ...] = (
    {"max_length": 4, "source_length": 3},
    {"max_length": 5, "source_length": 7, "heads": 2},
    {"max_length": _POSITIONS, "encoder": False, "width": 6, "layers": 1, "prelude": 0, "coda": 0} | _GROUPED,
    {"max_length": 3, "source_length": 11, "width": 4, "heads": 4, "key_value_heads": 2, "head_size": 2},
)


def general_suites(inputs: int) -> list[Suite]:
    talker = _model(_TALKER, seed=1)
    first = Suite.of(_compiled(talker), random_inputs(talker, min(inputs, _TALKERS_INPUTS)))
    guests = list(islice(_drawn_guests(), _DRAWN_GUESTS))
    drawn = replace(first, name="drawn", scenarios=["succession", "forgetting"], guests=guests)
    return [first, *_featured_suites(), *_largest_suites(), drawn]


def _featured_suites() -> Iterator[Suite]:
    yield _suite("translator", _model(_TRANSLATOR), "crowds", "corners", "depths", weight_bits=4)
    yield _suite("speech", _speech(), "refusals", "stalls", "crowds", "aborts", "timings", "processor")
    coda = {"halting": True, "max_steps": 3, "coda": 1, "remainder_at_cap": False}
    yield _suite("one slot", _model(_FLAT | coda), "settings")
    bans = {"forced_start": 3, "forced_end": 1, "suppressed": (0,), "suppressed_at_first": (2, 4)}
    published = _model(_PUBLISHED | {"max_length": 5})
    banning = _changed(published, checkpoint=bans | {"repetition_penalty": 1.7})
    yield _suite("bans", banning, "shaping", "guesses")
    yield _suite("embedder", _pooler({"rule": "mean", "normalized": True}))
    yield _suite("classifier", _pooler({"rule": "first", "dense": "tanh"}))


def _largest_suites() -> Iterator[Suite]:
    wide = {
        "width": _WIDTH,
        "heads": _HEADS,
        "head_size": 2,
        "transition": _CAPACITY.columns,
        "max_length": 2,
    }
    yield _suite("widest", _model(_FLAT | wide | {"activation": "relu_squared"}), "corners", weight_bits=5)
    deep = {"head_size": 4, "head_norm": True, "layers": _LAYERS + 2, "max_length": 2}
    yield _suite("deepest", _model(_FLAT | _LLAMA | _GROUPED | deep), weight_bits=6)
    long = {"max_length": _POSITIONS, "layers": 2, "sliding_window": 5, "sliding_layers": (True, False)}
    yield _suite("longest", _model(_FLAT | _GROUPED | long), "conversations")
    source = {"source_length": _POSITIONS, "source_vocabulary": _IDS, "heads": 6, "head_size": 1}
    yield _suite("longest source", _model(_TINY | source))
    many = {"vocabulary": _IDS, "max_length": 4, "end": tuple(range(_IDS - 1, 0, -33)), "start": _IDS - 2}
    yield _suite("most ids", _model(_FLAT | many), "refusals", "shaping", "endings", "cuts")
    sampled = Settings.sampling(2, 7, top_k=100, top_p=0.95, repetition_penalty=1.3)
    marked = _model(_FLAT | {"vocabulary": _MARKS, "max_length": 12})
    yield _suite("most marks", marked, settings=sampled)
    looped = {"width": 2, "heads": 1, "transition": 2, "max_steps": MAX_STEPS, "max_length": 1}
    yield _suite("most steps", _model(_FLAT | looped | {"learned_tables": True}))


def _model(shape: Mapping[str, Any], seed: int = 0) -> Model:
    return random_model(seed, **shape)


def _suite(name: str, model: Model, *more: str, weight_bits: int = WEIGHT_BITS, **options: Any) -> Suite:
    return Suite(
        _compiled(model, weight_bits), random_inputs(model, 2), ["replies", *more], name=name, **options
    )


def _drawn_guests() -> Iterator[Guest]:
    for seed in count():
        draw = random.Random(seed)
        model = draw_model(seed, max_steps=2, **_DRAWN_SHAPES[seed % len(_DRAWN_SHAPES)])
        with suppress(InputError):  # It does not fit.
            design = _compiled(model, draw.choice([8, 8, 6, 5, 4]))
            yield Guest(f"seed {seed}", design, random_inputs(model, 2, seed), draw_settings(draw))


def _compiled(model: Model, weight_bits: int = WEIGHT_BITS) -> Design:
    integer = with_own_followers(quantize(model, None, "dynamic", weight_bits=weight_bits), model)
    return compile_for(integer, _GEOMETRY, False, _PORT, _SLOTS, _CAPACITY)


def _speech() -> Model:
    bands = 5
    sizes = {"vocabulary": 11, "max_length": 6, "source_length": 3}
    model = _model(_PUBLISHED | sizes | {"activation": "gelu", "norm_place": "pre", "final_norm": True})
    tensors = {name: tensor for name, tensor in model.tensors.items() if name != "encoder.embedding.weight"}
    for name, channels in (("conv1", bands), ("conv2", model.width)):
        tensors |= _layer(f"encoder.{name}", model.width, channels, 3)
    speech = {"bands": bands, "languages": {"en": 9, "de": 6}}
    return _changed(model, tensors, speech=speech, checkpoint={"preamble": ((9, 6), (7,), (8,))})


def _pooler(pooling: dict[str, object]) -> Model:
    model = _model(_PUBLISHED | {"max_length": 1, "source_length": 5, "activation": "gelu_tanh"})
    tensors = {name: tensor for name, tensor in model.tensors.items() if name.startswith("encoder")}
    if "dense" in pooling:
        tensors |= _layer("decoder.dense", model.width, model.width) | _layer("output", 3, model.width)
    return _changed(model, tensors, pooling=pooling)


def _layer(name: str, *shape: int) -> dict[str, Any]:
    generator = np.random.default_rng(shape)
    return {
        f"{name}.weight": generator.normal(0, 0.5, shape),
        f"{name}.bias": generator.normal(0, 0.2, shape[0]),
    }


def _changed(model: Model, tensors: dict[str, Any] | None = None, **tables: object) -> Model:
    """With `tables` of options that only a published model may have."""
    options = Options.parse(model.options.stated() | tables | {"published": True})
    return Model(options, tensors or model.tensors)
