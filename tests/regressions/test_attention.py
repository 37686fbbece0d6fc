"""Attention's weights in each of their places, on each kind of core."""

from dataclasses import replace

import pytest

from utgen_golden.model.settings import EVERY_SAMPLER, Settings
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.random_model import random_model
from utgen_hdl.compiler.capacity import Sizes, capacity_for
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.export.files import DEFAULT_NAME, rtl_files
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.memory_port import MemoryPort
from utgen_hdl.perf.estimate import replay
from utgen_tb.core import check_core
from utgen_tb.core.succession import Guest, check_succession
from utgen_tb.dram.model import Conditions

SHAPE = {"width": 8, "heads": 4, "key_value_heads": 2, "head_size": 6, "transition": 5, "vocabulary": 6}
SHAPE |= {"max_steps": 1, "halting": False, "encoder": False}
PORT = MemoryPort(64)


def spills(design):
    return any(work.stages for work in design.executable.work)


@pytest.mark.parametrize(
    ("shape", "numbers", "geometry", "slots", "tokens"),
    [
        ({"max_length": 32768, "positions": "rotary"}, "dynamic", Geometry(4, 4), 1, 300),
        ({"max_length": 200, "key_value_heads": 4}, "static", Geometry(1, 3), 3, 20),
    ],
    ids=["the longest context", "no heads share"],
)
def test_a_reply_whose_weights_are_spilled(shape, numbers, geometry, slots, tokens):
    inputs, settings = [[1, 2, 3, 4]], replace(Settings.sampling(2, 1), token_limit=tokens)
    integer = quantize(random_model(**SHAPE | shape), inputs, numbers)
    design = compile_for(integer, geometry, port=PORT, slots=slots)
    assert spills(design)
    checked = check_core(
        rtl_files(design), DEFAULT_NAME, design, inputs, scenarios=["replies"], settings=settings
    )
    checked.simulation.check()
    assert replay(design, *checked.workloads, settings).cycles == pytest.approx(*checked.cycles, rel=0.03)


def test_a_general_core_keeps_them_where_it_has_room():
    geometry, settings = Geometry(2, 4), replace(EVERY_SAMPLER, token_limit=7)
    capacity = capacity_for(Sizes(64, 48), geometry, 2, PORT)
    shapes = {
        "in the vectors": {"max_length": 6},
        "in the operands": {"max_length": 20, "heads": 6, "positions": "relative", "encoder": True},
        "spilled": {"max_length": 64, "heads": 12, "key_value_heads": 4, "max_steps": 2, "halting": True},
        "too many to take turns": {"max_length": 64, "heads": 12, "key_value_heads": 1},
    }
    guests = []
    for name, shape in shapes.items():
        integer = quantize(random_model(**SHAPE | shape), [[1, 2, 3]], "dynamic")
        design = compile_for(integer, geometry, False, PORT, 2, capacity)
        guests.append(Guest(name, design, [[1, 2, 3], [4]], settings))
    assert [spills(guest.design) for guest in guests] == [False, False, True, True]
    assert [max(guest.design.turns) for guest in guests] == [2, 3, 3, 1]
    memory = Conditions(latency=8, stalls=20)
    check_succession(rtl_files(guests[0].design), DEFAULT_NAME, guests, memory=memory).simulation.check()
