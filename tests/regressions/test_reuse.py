"""Cores whose later steps read a halted position's last K and V, against the integer model."""

import pytest

from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.random_model import random_model
from utgen_hdl.compiler.pipeline import compile_model
from utgen_hdl.export.files import DEFAULT_NAME, rtl_files
from utgen_hdl.memory_port import MemoryPort
from utgen_hdl.perf.estimate import estimate
from utgen_hdl.perf.memory_timing import CYCLE_TOLERANCE
from utgen_tb.core import check_core

SHAPE = {"width": 4, "transition": 3, "vocabulary": 5, "max_length": 3, "max_steps": 4, "threshold": 0.6}


@pytest.mark.parametrize("port", [None, MemoryPort(64)], ids=["chip", "external"])
@pytest.mark.parametrize("numbers", ["static", "dynamic"])
def test_layers_in_a_loop_with_mixed_depths_on_both_sides(numbers, port):
    model, inputs = random_model(21, **SHAPE, layers=4, encoder_layers=2, halted="reuse"), [[1, 2, 3]]
    integer = quantize(model, inputs, numbers)
    [reply] = integer.decode(inputs)
    # A position reads one that halted two steps before, and so a copy that is not the first.
    assert max(reply.steps) - reply.steps[0] >= 2
    assert len(set(reply.encoder_steps)) > 1

    design = compile_model(integer, 8, port=port)
    checked = check_core(
        rtl_files(design), DEFAULT_NAME, design, inputs, scenarios=["replies"], simulator="icarus"
    )
    checked.simulation.check()
    predicted = estimate(design, reply).cycles
    assert checked.cycles == [pytest.approx(predicted, rel=CYCLE_TOLERANCE) if port else predicted]
