"""The cores that stand in for the user's where runs are many. Between them, they have every unit in use.

Few sizes are a power of two or a multiple of the lanes, so no counter wraps and tiles are padded.
"""

from dataclasses import dataclass
from typing import Any

from utgen_golden.numbers import WEIGHT_BITS, Numbers
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_inputs, random_model
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.export.files import rtl_files
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.memory_port import MemoryPort
from utgen_tb.signoff.fixture import Fixture, Suite
from utgen_tb.signoff.small_general import ShallowRings, general_suites


@dataclass(frozen=True)
class _Recipe:
    shape: dict[str, Any]
    numbers: Numbers
    geometry: Geometry
    port: MemoryPort | None = None
    slots: int = 1
    weight_bits: int = WEIGHT_BITS


_SIZES = {"width": 9, "heads": 3, "transition": 7, "vocabulary": 13, "max_length": 3, "max_steps": 3}
RECIPES = {
    # Requests, a source's positions and tails share each tile of codes, from two ports. Words share a beat.
    "slots": _Recipe(
        _SIZES
        | {"width": 6, "head_size": 3, "transition": 19, "source_length": 5, "halted": "evolve", "end": 5},
        "static",
        Geometry(2, 4),
        port=ShallowRings(bus_bits=64, address_bits=40, burst_beats=4, buffer=128, ports=2),
        slots=3,
        weight_bits=5,
    ),
    # A prompt and a loop over layers, of the kind that published models have. It takes three steps for the
    # exit rule's total to matter and for a tail to repeat, and two groups for a head's peak to accumulate.
    "dynamic": _Recipe(
        _SIZES
        | {"encoder": False, "layers": 3, "max_length": 5, "tied": True, "end": (5, 10)}
        | {"heads": 6, "key_value_heads": 2, "head_size": 4, "head_norm": True, "positions": "rotary"}
        | {"norm": "rms", "norm_place": "pre", "activation": "silu", "gated": True}
        | {"halting_rule": "survival", "mix": "last"},
        "dynamic",
        Geometry(2, 4),
    ),
    # An encoder, layer norms, the paper's halting, a convolution and a bias by distance.
    "static": _Recipe(
        _SIZES | {"source_length": 7, "kernels": (2, 1), "positions": "relative", "end": 5},
        "static",
        Geometry(2, 6),
    ),
}
SMALL_CORES = ("general", *RECIPES)  # the slowest first


def small_design(name: str) -> tuple[Model, Design]:
    recipe = RECIPES[name]
    model = random_model(1, **recipe.shape)
    integer = quantize(model, random_inputs(model, 2), recipe.numbers, weight_bits=recipe.weight_bits)
    return model, compile_for(integer, recipe.geometry, port=recipe.port, slots=recipe.slots)


def small_suites(name: str, inputs: int) -> list[Suite]:
    if name not in RECIPES:
        return general_suites(inputs)
    model, design = small_design(name)
    return [Suite.of(design, random_inputs(model, inputs))]


def small_core(name: str, *, builtin: bool, inputs: int) -> Fixture:
    top, suites = f"small_{name}_core", small_suites(name, inputs)
    files = rtl_files(suites[0].design, top, "builtin" if builtin else "loadable")
    return Fixture(files, top, builtin, suites)
