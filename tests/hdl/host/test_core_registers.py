"""The registers of whole cores, from unknown power-up values."""

from dataclasses import replace
from functools import cache

import pytest

from utgen_golden.model.settings import Settings
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.random_model import random_inputs, random_model
from utgen_hdl.compiler.pipeline import compile_model
from utgen_hdl.export.files import rtl_files
from utgen_tb.core.hard_weights import changed
from utgen_tb.host.registers_bench import check_registers

SHAPE = {"width": 6, "heads": 2, "transition": 5, "vocabulary": 7, "max_length": 3, "max_steps": 3}
KINDS = {
    "loadable": (SHAPE, 4, "chip", "loadable"),
    "host encoder": (SHAPE | {"width": 4, "max_length": 2}, 3, "host", "builtin"),
    "decoder only": (SHAPE | {"width": 4, "encoder": False, "norm_place": "pre"}, 4, "chip", "builtin"),
}


def saturating(model):
    """K and V at four times their size, which 8 bits cannot hold."""

    def louder(operation):
        rounding = replace(operation.rounding, shift=operation.rounding.shift - 2)
        return replace(operation, rounding=rounding) if operation.is_cached else operation

    return changed(model, louder)


@cache
def core(kind):
    shape, lanes, encoder, weights = KINDS[kind]
    model, other = (random_model(seed, **shape) for seed in (1, 3))
    inputs = random_inputs(model, 2)
    design = compile_model(saturating(quantize(model, inputs)), lanes, encoder)
    return rtl_files(design, "core", weights), design, quantize(other, inputs), inputs


def check(kind, **options):
    files, design, other, inputs = core(kind)
    builtin = KINDS[kind][-1] == "builtin"
    return check_registers(
        files, "core", design, other, inputs, builtin=builtin, random_state=True, **options
    )


@pytest.mark.parametrize("simulator", ["verilator", pytest.param("icarus", marks=pytest.mark.long)])
def test_registers_of_a_loadable_core(simulator):
    simulation = check("loadable", simulator=simulator)
    simulation.check()
    assert simulation.tests == 5


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_no_power_up_state_changes_the_tokens(seed):
    check("loadable", seed=seed, tests="waits_for_weights").check()


@pytest.mark.parametrize("kind", ["host encoder", "decoder only"])
def test_registers_of_a_core_with_built_in_weights(kind):
    check(kind, simulator="icarus", tests="waits|latest_request|other_weights").check()


def test_a_loadable_core_has_no_initial_contents():
    files, *_ = core("loadable")
    assert all(name.endswith(".v") for name in files)
    lines = [line.strip() for text in files.values() for line in text.decode().splitlines()]
    assert not [line for line in lines if line.startswith("initial")]
    assert not [line for line in lines if line.startswith(("reg ", "output reg ")) and "=" in line]


def test_the_workload_tells_weights_and_settings_apart_and_saturates():
    _, design, other, inputs = core("loadable")
    records = []
    replies = design.model.decode(inputs, observe=records.append)
    assert sum(record.saturated.sum() for record in records) > 0
    assert [reply.tokens for reply in other.decode(inputs)] != [reply.tokens for reply in replies]
    changes = [
        Settings(token_limit=1),
        Settings(step_limit=1),
        Settings(threshold=9000),
        Settings.sampling(2, 7),
    ]
    assert all(design.model.decode(inputs[:1], settings) != replies[:1] for settings in changes)
