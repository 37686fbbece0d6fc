"""Activations share memory, but never while both are wanted."""

import pytest

from utgen_golden.passes.pipeline import outline
from utgen_golden.reference.random_model import draw_model, random_model
from utgen_hdl.compiler.emitter import Emitter
from utgen_hdl.compiler.layout import most_keys, ring_positions
from utgen_hdl.compiler.liveness import Activations
from utgen_hdl.compiler.lowering import Lowering
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.config import ONE_SLOT
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.codes import Condition
from utgen_hdl.isa.geometry import Geometry

GEOMETRY = Geometry(2, 4)
MEMORIES = Memory.OPERANDS, Memory.VECTORS


def allocate(model, numbers):
    program = outline(model, numbers).program
    keys = most_keys(program, ring_positions(program, GEOMETRY, ONE_SLOT))
    return Activations(Lowering(Emitter(program)).request(host_encoder=False), GEOMETRY, keys)


def ways_on(address, branch, running):
    """A position runs, or has halted, all through a step. Nothing is wanted of the request before."""
    known = {Condition.ALWAYS: True, Condition.RUNNING: running, Condition.SETTLED: False}
    if branch.target is None:
        return {address + 1}
    if branch.control.condition not in known:
        return {address + 1, branch.target.address} - {0}
    jumps = known[branch.control.condition] == branch.control.expected
    return {branch.target.address if jumps else address + 1} - {0}


def wanted_after(activations, running):
    """By address, the buffers that some path reads before it writes them, found by backward flow."""
    items = activations.lowered.items
    before, after, size = [set() for _ in items], {}, None
    while size != (size := sum(map(len, before))):
        for address, item in reversed(list(enumerate(items))):
            if address in activations.tasks:
                after[address] = before[address + 1]
                written, read = activations.writes[item].values(), activations.reads[item].values()
                before[address] = after[address] - set(written) | set(read)
            else:
                before[address] = set().union(*(before[way] for way in ways_on(address, item, running)))
    return after


def overlap(one, other):
    return one.memory is other.memory and -one.words < one.base - other.base < other.words


def clashes(activations):
    """Each result that is written over another which is still wanted."""
    return [
        (written.value.label, other.value.label)
        for running in (True, False)
        for address, wanted in wanted_after(activations, running).items()
        if running or activations.tasks[address].in_tail
        for written in activations.writes[activations.tasks[address]].values()
        for other in wanted - {written}
        if overlap(written, other)
    ]


@pytest.mark.parametrize("numbers", ["static", "dynamic"])
def test_no_result_is_written_over_one_that_is_still_wanted(numbers):
    for seed in range(12):
        assert not clashes(allocate(draw_model(seed), numbers)), seed


def test_lives_that_ignore_loops_do_clash(monkeypatch):
    assert not clashes(allocate(random_model(encoder=False, layers=2), "static"))
    life = Activations._life
    monkeypatch.setattr(Activations, "_life", lambda self, buffer, loops: life(self, buffer, []))
    assert clashes(allocate(random_model(encoder=False, layers=2), "static"))


@pytest.mark.parametrize("numbers", ["static", "dynamic"])
@pytest.mark.parametrize("encoder", [False, True])
def test_activations_do_not_grow_with_the_layers(encoder, numbers):
    models = (outline(random_model(layers=layers, encoder=encoder), numbers) for layers in (4, 12))
    shallow, deep = (compile_for(model, GEOMETRY).executable.depths for model in models)
    assert [deep[memory] for memory in MEMORIES] == [shallow[memory] for memory in MEMORIES]
    assert deep[Memory.WEIGHTS] > 2.5 * shallow[Memory.WEIGHTS]


def test_a_gated_transition_needs_room_for_only_two_of_its_vectors():
    model = random_model(encoder=False, halting=False, width=4, transition=200, gated=True, activation="silu")
    assert 200 <= allocate(model, "dynamic").depths[Memory.VECTORS] < 220
