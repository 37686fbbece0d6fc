"""A core to gather evidence on: the user's, or the small ones that stand in for it where runs are many."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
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
from utgen_tb.core import DIRECTED, SCENARIOS, Checked, check_core
from utgen_tb.core.checking import CROWDS, DAMAGE, DRAFTS, MEMORY_FAULTS, TALKS
from utgen_tb.dram.model import Conditions

THOROUGH_INPUTS = 40  # enough to reach most entries of the tables, which are most of a small core's lines


class _ShallowRings(MemoryPort):
    """A small model would never fill a ring of the usual depth, but for that of its tiles."""

    def ring_depth(self, size: int, *, is_buffer: bool) -> int:
        return super().ring_depth(size, is_buffer=True) if is_buffer else 8


@dataclass(frozen=True)
class _Recipe:
    """Few sizes are a power of two or a multiple of the lanes, so no counter wraps and tiles are padded."""

    shape: dict[str, Any]
    numbers: Numbers
    geometry: Geometry
    weight_bits: int = WEIGHT_BITS
    port: MemoryPort | None = None
    slots: int = 1


_SIZES = {"width": 9, "heads": 3, "transition": 7, "vocabulary": 13, "max_length": 3, "max_steps": 3}
SMALL_CORES = {
    # An encoder, layer norms, the paper's halting, a convolution and a bias by distance.
    "static": _Recipe(
        _SIZES | {"source_length": 7, "kernels": (2, 1), "positions": "relative", "end": 5},
        "static",
        Geometry(2, 6),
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
    # The memory port, four-bit weights in two blocks, GELU, and the input injected at each step.
    "external": _Recipe(
        _SIZES
        | {
            "width": 6,
            "heads": 2,
            "head_size": 4,
            "transition": 35,
            "source_length": 5,
            "max_steps": 2,
            "end": 5,
        }
        | {"activation": "gelu", "injection": "linear", "norm": "rms", "norm_place": "sandwich"},
        "dynamic",
        Geometry(2, 4),
        weight_bits=4,
        port=_ShallowRings(bus_bits=32, address_bits=40, burst_beats=8, buffer=256),
    ),
    # Requests, a source's positions and tails that share each tile of external weights. Words share a beat.
    "slots": _Recipe(
        _SIZES | {"width": 6, "source_length": 5, "halted": "evolve", "end": 5},
        "static",
        Geometry(2, 4),
        port=_ShallowRings(bus_bits=64, address_bits=40, burst_beats=4, buffer=128),
        slots=3,
    ),
}


@dataclass(frozen=True)
class Fixture:
    """`files` holds the Verilog and its images."""

    files: Mapping[str, str | bytes]
    top: str
    design: Design
    builtin: bool
    inputs: Sequence[Sequence[int]]

    @property
    def sources(self) -> list[str]:
        return [name for name in self.files if name.endswith(".v")]

    @cached_property
    def contents(self) -> dict[str, bytes]:
        return {name: text.encode() if isinstance(text, str) else text for name, text in self.files.items()}

    def check(self, **options: Any) -> Checked:
        """Run every test of the core's bench, unless `options`, which go to `check_core`, choose some."""
        scenarios = [*SCENARIOS]
        usual: dict[str, Any] = {"scenarios": scenarios, "random_state": True}
        if self.design.slots.several:
            scenarios += CROWDS
        if self.design.window:
            scenarios += ["timings", *MEMORY_FAULTS]
            usual["memory"] = Conditions.unsteady(self.design.window)
        if self.design.config.guesses:
            scenarios += DRAFTS
        if self.design.config.has_conversations:
            scenarios += TALKS
        scenarios += DIRECTED + DAMAGE
        return check_core(
            self.files, self.top, self.design, self.inputs, builtin=self.builtin, **usual | options
        )


def small_design(name: str) -> tuple[Model, Design]:
    recipe = SMALL_CORES[name]
    model = random_model(1, **recipe.shape)
    integer = quantize(model, random_inputs(model, 2), recipe.numbers, weight_bits=recipe.weight_bits)
    return model, compile_for(integer, recipe.geometry, port=recipe.port, slots=recipe.slots)


def small_cores(*, builtin: bool, inputs: int) -> dict[str, Fixture]:
    """Between them, they have every unit in use."""
    fixtures = {}
    for name in SMALL_CORES:
        model, design = small_design(name)
        top = f"small_{name}_core"
        files = rtl_files(design, top, "builtin" if builtin else "loadable")
        fixtures[name] = Fixture(files, top, design, builtin, random_inputs(model, inputs))
    return fixtures
