"""A core to gather evidence on: the user's, or the small one that stands in for it where runs are many."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.random_model import random_inputs, random_model
from utgen_hdl.compiler.design import Design
from utgen_hdl.export.files import DEFAULT_NAME, rtl_files
from utgen_hdl.geometry import Geometry
from utgen_tb.core import DIRECTED, SCENARIOS, Checked, check_core

THOROUGH_INPUTS = 40  # enough to reach most entries of the tables, which are most of a small core's lines


@dataclass(frozen=True)
class Specimen:
    """`files` holds the Verilog and its images, and `tensors` names what each of its instructions makes."""

    files: Mapping[str, str | bytes]
    top: str
    design: Design
    builtin: bool
    inputs: Sequence[Sequence[int]]
    tensors: Sequence[str] | None = None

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
            tensors=self.tensors,
            **options,
        )


def small_core(*, builtin: bool, inputs: int) -> Specimen:
    """A core with every unit in use: an encoder, three heads, halting, a convolution and an end symbol.

    None of its sizes is a power of two or a multiple of its 2 x 6 lanes, so that no counter wraps by itself
    and padding is everywhere.
    """
    sizes: dict[str, Any] = {"width": 9, "heads": 3, "transition": 7, "vocabulary": 13, "kernels": (2, 1)}
    model = random_model(1, **sizes, source_length=7, max_length=3, max_steps=3, end=5)
    design = Design(quantize(model, random_inputs(model, 2)), Geometry(2, 6), host_encoder=False)
    files = rtl_files(design, weights="builtin" if builtin else "loadable")
    return Specimen(files, DEFAULT_NAME, design, builtin, random_inputs(model, inputs))
