import numpy as np
import pytest

from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.random_model import random_model
from utgen_golden.support.errors import InputError
from utgen_hdl.compiler.pipeline import compile_for, compile_model, require_buildable
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.perf.estimate import Workload, replay
from utgen_tb.units.own import own_units


def integers(seed=0, **shape):
    return quantize(random_model(seed, **shape), [[1, 2]])


def cycles(design, steps, tokens=4):
    return replay(design, Workload.uniform(design.model, length=4, tokens=tokens, steps=steps)).cycles


def test_any_number_of_lanes_has_a_geometry():
    for lanes in range(1, 600):
        assert {geometry.lanes for geometry in Geometry.choices(lanes)} == {lanes}


def test_the_program_depends_on_the_shape_and_never_on_the_weights():
    one, other = (compile_for(integers(seed), Geometry(2, 4)) for seed in (1, 2))
    assert one.tensors == other.tensors
    assert one.executable == other.executable
    assert one.memories == other.memories
    assert not np.array_equal(one.images[0].words, other.images[0].words)


def test_cycles_fall_with_depth_unless_halted_states_evolve():
    copies, evolves = (compile_model(integers(halted=halted), 16) for halted in ("copy", "evolve"))
    by_depth = [cycles(copies, steps) for steps in (1, 2, 3, 4)]
    assert by_depth == sorted(set(by_depth))
    assert by_depth[0] < 0.45 * by_depth[-1]
    # The encoder stops once all of its positions have, so only the decoder's share is sure to stay.
    assert cycles(evolves, 1) > 1.5 * by_depth[0]


def test_the_breakdowns_add_up():
    design = compile_model(integers(kernels=(3, 3)), 12)
    estimate = replay(design, Workload([1, 4, 2], [4, 1, 2]))
    assert sum(estimate.by_operation.values()) == sum(estimate.by_stage.values()) == estimate.cycles
    assert 0 < estimate.multiply_accumulates < 12 * estimate.cycles


def test_products_are_counted_without_padding():
    design = compile_model(integers(encoder=False, halting=False, max_steps=1), 7)
    projections, transition, output, attention = 4 * 16 * 16, 2 * 16 * 32, 12 * 16, 2 * 16 * (1 + 2 + 3)
    expected = 3 * (projections + transition + output) + attention
    assert replay(design, Workload([], [1, 1, 1])).multiply_accumulates == expected


def test_a_core_holds_only_the_hardware_that_its_model_uses():
    whole, plain = compile_model(integers(), 4), compile_model(integers(halting=False, norm="rms"), 4)
    assert own_units(whole).keys() - own_units(plain).keys() == {"halting_unit", "records", "sigmoid"}
    assert plain.multipliers < whole.multipliers
    on_host = compile_model(whole.model, 4, "host")
    assert not any(name.startswith("encoder.") for labels in on_host.tensors for name in labels)
    assert on_host.executable.depths[Memory.WEIGHTS] < 0.7 * whole.executable.depths[Memory.WEIGHTS]


@pytest.mark.parametrize(
    ("shape", "lanes", "encoder", "message"),
    [
        ({}, 0, "chip", "lanes is 0; give 1 to 4096"),
        ({}, 4097, "chip", "lanes is 4097; give 1 to 4096"),
        ({}, 4, "cloud", "give 'chip' or 'host'"),
        ({"encoder": False}, 4, "host", "leave out --encoder host"),
    ],
)
def test_what_cannot_be_built_is_refused_by_name(shape, lanes, encoder, message):
    with pytest.raises(InputError, match=message):
        compile_model(integers(**shape), lanes, encoder)


def test_a_memory_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("utgen_hdl.compiler.pipeline.MOST_MEMORY_BITS", 1000)
    with pytest.raises(InputError, match="the weights memory would hold"):
        require_buildable(compile_model(integers(), 4))
