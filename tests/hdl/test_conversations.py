"""A core that keeps K and V and shapes its logits, against the integer model."""

import pytest

from utgen_golden.model.settings import EVERY_SAMPLER
from utgen_golden.numbers import NO_PENALTY
from utgen_golden.passes.pipeline import outline, quantize
from utgen_golden.reference.random_model import random_inputs, random_model
from utgen_golden.support.errors import InputError
from utgen_hdl.compiler.capacity import Sizes
from utgen_hdl.compiler.pipeline import compile_for, compile_model
from utgen_hdl.export.files import DEFAULT_NAME, rtl_files
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.memory_port import MemoryPort
from utgen_hdl.perf.estimate import replay
from utgen_tb.core.checking import SECOND_TURN, TALKS, check_core


def test_a_looped_core_keeps_and_shapes_in_the_cycles_predicted():
    model = random_model(encoder=False, width=4, transition=3, vocabulary=6, max_length=12, max_steps=2)
    inputs = random_inputs(model, 1)
    design = compile_for(quantize(model, inputs), Geometry(2, 4), slots=2)
    files = rtl_files(design)
    checked = check_core(
        files,
        DEFAULT_NAME,
        design,
        inputs,
        scenarios=["replies", *TALKS, *SECOND_TURN],
        settings=EVERY_SAMPLER,
        simulator="verilator",
    )
    checked.simulation.check()
    assert checked.cycles == [replay(design, each, EVERY_SAMPLER).cycles for each in checked.workloads]


def test_a_general_core_has_a_penalty_only_for_a_vocabulary_that_it_can_mark():
    model, port = random_model(width=4, transition=3, vocabulary=70_000, encoder=False), MemoryPort()
    own = compile_model(outline(model, "dynamic"), 8, port=port, general=Sizes(64))
    smaller = own.capacity._replace(marks=65_536)
    guest = compile_for(own.model, own.geometry, port=port, capacity=smaller)
    assert (own.config.marks, own.config.penalty, guest.config.penalty) == (81_920, NO_PENALTY, 0)
    penalised = outline(model.with_repetition_penalty(1.1), "dynamic")
    with pytest.raises(InputError, match="a repetition penalty over 70,000 ids"):
        compile_for(penalised, own.geometry, port=port, capacity=smaller)
