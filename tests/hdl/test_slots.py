"""What slots and a resident block gain, by the replay. The slow tests hold the replay to the RTL."""

import pytest

from utgen_golden.passes.pipeline import outline
from utgen_golden.reference.random_model import random_model
from utgen_golden.support.errors import InputError
from utgen_hdl.compiler.pipeline import compile_for, compile_model
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.memory_port import MemoryPort
from utgen_hdl.perf.estimate import Workload, replay, replay_queue

SHAPE = {"width": 64, "heads": 2, "transition": 128, "vocabulary": 8, "max_length": 32, "max_steps": 4}
DEEP = outline(random_model(**SHAPE, encoder=False, layers=2, halted="evolve"), "static")
MIXED = Workload([], [1, 3, 2, 1, 1, 4, 2, 2])


def design(slots, **port):
    return compile_for(DEEP, Geometry(4, 8), port=MemoryPort(32, **port), slots=slots)


def passes(built, *workloads):
    """Over the block's weights, from the bytes that are read."""
    block = sum(each.weight.size for each in DEEP.decoder.step if each.weight)
    return replay_queue(built, workloads, waits=False).bytes_needed // block


def test_a_token_costs_as_many_passes_as_its_own_depth():
    assert passes(design(1), MIXED) == 7 * 4 + 2
    assert passes(design(4), MIXED) == sum(MIXED.decoder_steps)


def test_a_token_waits_where_tails_fill_the_slots():
    assert passes(design(2), Workload([], [1] * 8)) == 14


def test_a_prompt_and_queued_requests_share_their_passes():
    assert passes(design(4), Workload([], [4] * 8, given=8)) == 2 * 4
    assert passes(design(4), *[Workload([], [4] * 3)] * 4) == 3 * 4


def test_the_breakdowns_add_up():
    estimate = replay_queue(design(3), [MIXED] * 4)
    assert sum(estimate.by_operation.values()) == sum(estimate.by_stage.values()) == estimate.cycles


def test_a_block_that_fits_the_buffer_is_fetched_once_a_request():
    size = design(1, buffer=1 << 20).config.ram_depths[Memory.RESIDENT] * 32
    fits, nearly = design(1, buffer=size), design(1, buffer=size - 1)
    assert (passes(fits, MIXED), passes(nearly, MIXED)) == (1, 30)
    assert replay(fits, MIXED).cycles < replay(nearly, MIXED).cycles / 4


@pytest.mark.parametrize(
    ("lanes", "port", "slots"),
    [(64, None, 1), (64, MemoryPort(), 4), (8, MemoryPort(), 1), (64, MemoryPort(32), 8)],
)
def test_by_default_there_are_as_many_as_the_lanes_can_serve(lanes, port, slots):
    small = outline(random_model(encoder=False, max_steps=1), "static")
    assert compile_model(small, lanes, port=port, slots=None).slots.count == slots


def test_too_many_are_refused():
    with pytest.raises(InputError, match="slots is 17; give 1 to 16"):
        compile_model(DEEP, slots=17)


def test_positions_that_could_overtake_each_other_in_a_coda_get_one_slot():
    model = outline(random_model(encoder=False, coda=1), "static")
    assert compile_model(model, 16, port=MemoryPort(32), slots=None).slots.count == 1
    with pytest.raises(InputError, match="give --slots 1"):
        compile_model(model, 16, slots=2)
