"""A core to gather evidence on: the user's, or the small ones that stand in for it where runs are many."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from utgen_golden.numbers import Numbers
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.random_model import random_inputs, random_model
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.export.files import rtl_files
from utgen_hdl.geometry import Geometry
from utgen_tb.core import DIRECTED, SCENARIOS, Checked, check_core

THOROUGH_INPUTS = 40  # enough to reach most entries of the tables, which are most of a small core's lines

_SIZES = {"width": 9, "heads": 3, "transition": 7, "vocabulary": 13, "max_length": 3, "max_steps": 3}
_SHAPES: dict[Numbers, dict[str, Any]] = {
    # An encoder, layer norms, the paper's halting, a convolution and a bias by distance.
    "static": _SIZES | {"source_length": 7, "kernels": (2, 1), "positions": "relative", "end": 5},
    # A prompt and a loop over layers, of the kind that published models have.
    "dynamic": _SIZES
    | {"encoder": False, "layers": 3, "max_length": 5, "max_steps": 2, "tied": True, "end": (5, 10)}
    | {"heads": 6, "key_value_heads": 2, "head_size": 2, "head_norm": True, "positions": "rotary"}
    | {"norm": "rms", "norm_place": "pre", "activation": "silu", "gated": True}
    | {"halting_rule": "survival", "mix": "last"},
}


@dataclass(frozen=True)
class Specimen:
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
        options = {"scenarios": SCENARIOS + DIRECTED, "random_state": True, **options}
        return check_core(
            self.files,
            self.top,
            self.design,
            self.inputs,
            builtin=self.builtin,
            **options,
        )


def small_cores(*, builtin: bool, inputs: int) -> list[Specimen]:
    """Between them, they have every unit in use.

    Few of their sizes are a power of two or a multiple of their 2 x 6 lanes, so that no counter wraps by
    itself and padding is everywhere.
    """
    specimens = []
    for numbers, shape in _SHAPES.items():
        model, name = random_model(1, **shape), f"small_{numbers}_core"
        design = compile_for(quantize(model, random_inputs(model, 2), numbers), Geometry(2, 6))
        files = rtl_files(design, name, "builtin" if builtin else "loadable")
        specimens.append(Specimen(files, name, design, builtin, random_inputs(model, inputs)))
    return specimens
