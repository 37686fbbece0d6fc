"""Attention with external memory: heads that take turns, and weights on chip or spilled."""

from dataclasses import replace

import pytest

from utgen_golden.model.settings import EVERY_SAMPLER
from utgen_golden.passes.pipeline import outline, quantize
from utgen_golden.reference.random_model import random_model
from utgen_hdl.compiler import pipeline
from utgen_hdl.compiler.hazards import Hazard, check_hazards
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.export.files import DEFAULT_NAME, rtl_files
from utgen_hdl.isa.codes import Feed
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.instructions import Work
from utgen_hdl.memory_port import MemoryPort
from utgen_hdl.perf.estimate import Workload, replay
from utgen_tb.core import check_core

SHAPE = {"width": 4, "heads": 6, "key_value_heads": 2, "head_size": 6, "transition": 3}
SHAPE |= {"max_steps": 1, "halting": False, "encoder": False}


@pytest.mark.long
def test_spilled_weights_and_a_histogram_give_the_integer_models_tokens_in_the_cycles_predicted(monkeypatch):
    """One core has both, and a window's weights in place in the operands, so that one build serves."""
    layers = {"layers": 2, "sliding_window": 7, "sliding_layers": (True, False)}
    model = random_model(**SHAPE | layers, vocabulary=4099, max_length=200)
    inputs, settings = [[*range(1, 19)]], replace(EVERY_SAMPLER, token_limit=2)
    integer = quantize(model, inputs, "dynamic")
    design = compile_for(integer, Geometry(4, 8), port=MemoryPort(), slots=2)
    assert [work.stages for work in design.executable.work if work.accumulates] == [False, True]
    assert any(work.passes_operand for work in design.executable.work) and design.config.has_histogram

    files = rtl_files(design)
    checked = check_core(
        files, DEFAULT_NAME, design, inputs, scenarios=["replies"], settings=settings, random_state=True
    )
    checked.simulation.check()
    [workload], [cycles] = checked.workloads, checked.cycles
    assert replay(design, workload, settings).cycles == pytest.approx(cycles, rel=0.03)
    monkeypatch.setattr(pipeline, "LEAST_IDS_FOR_A_HISTOGRAM", 5000)
    bisecting = compile_for(integer, design.geometry, port=MemoryPort(), slots=2)
    assert cycles < 0.9 * replay(bisecting, workload, settings).cycles


def test_heads_that_share_k_and_v_read_them_once():
    model = random_model(**SHAPE | {"head_size": 64, "transition": 1024}, max_length=2048)
    design = compile_for(outline(model, "dynamic"), Geometry(8, 8), port=MemoryPort())
    near, far = (replay(design, Workload([], [1], kept=kept)) for kept in (7, 2007))
    needed = far.bytes_needed - near.bytes_needed
    assert needed == 2000 * 2 * 2 * 64
    assert far.bytes_read - near.bytes_read == needed + 2000 * 2 * 2 * 2  # and their scales


def test_a_product_that_would_meet_a_pass_at_the_operands_port_is_a_hazard():
    model = random_model(**SHAPE | {"heads": 32, "head_size": 2}, max_length=16)
    design = compile_for(outline(model, "static"), Geometry(2, 2), port=MemoryPort())
    hasty = tuple(
        replace(item, delay=0) if isinstance(item, Work) and item.feed is Feed.ACCUMULATE else item
        for item in design.instructions
    )
    with pytest.raises(Hazard, match="read port"):
        check_hazards(replace(design, executable=replace(design.executable, instructions=hasty)).config)
