"""Whole cores with several slots, against the integer model and the replay."""

from dataclasses import replace
from functools import cache

import pytest

import utgen
from utgen_golden.model.settings import Settings
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.random_model import random_inputs, random_model
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.export.files import rtl_files
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.codes import Action, Condition
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.instructions import Control
from utgen_hdl.memory_port import MemoryPort
from utgen_hdl.perf.estimate import Workload, replay, replay_queue
from utgen_hdl.perf.memory_timing import CYCLE_TOLERANCE
from utgen_tb.core import SCENARIOS, check_core
from utgen_tb.core.checking import CROWDS, MEMORY_FAULTS
from utgen_tb.dram.model import Conditions

SIZES = {"width": 8, "heads": 2, "transition": 12, "vocabulary": 11, "max_length": 9, "max_steps": 3}
PUBLISHED = {"norm": "rms", "norm_place": "pre", "activation": "silu", "gated": True, "positions": "rotary"}
LOOPED = PUBLISHED | {"encoder": False, "layers": 2, "key_value_heads": 1, "tied": True, "halted": "evolve"}
KINDS = {  # The shape, the numbers, the weights' bits, the port and the slots.
    "tails ride": ({"encoder": False, "layers": 2, "kernels": (2, 1)}, "static", 8, None, 3),
    "a source and copied tails": ({}, "static", 8, MemoryPort(32), 4),
    "a resident block": (LOOPED, "dynamic", 6, MemoryPort(32, buffer=2048), 2),
}
BRIEF = Settings(token_limit=4)


@cache
def core(kind):
    shape, numbers, weight_bits, port, slots = KINDS[kind]
    model = random_model(1, **SIZES | shape)
    inputs = [ids[:5] for ids in random_inputs(model, 5)]
    integer = quantize(model, inputs, numbers, weight_bits=weight_bits)
    design = compile_for(integer, Geometry(2, 4), port=port, slots=slots)
    return rtl_files(design), design, inputs


def check(kind, scenarios, **options):
    files, design, inputs = core(kind)
    checked = check_core(
        files, "utgen_core", design, inputs, scenarios=scenarios, settings=BRIEF, random_state=True, **options
    )
    checked.simulation.check()
    assert checked.simulation.tests == len(scenarios)
    return checked


@pytest.mark.parametrize("kind", KINDS)
def test_every_tensor_is_right_and_the_cycles_are_predicted_alone_and_queued(kind):
    (_, design, inputs), checked = core(kind), check(kind, ["replies", "queued"])
    workloads = [Workload.of(reply) for reply in design.model.decode(inputs, BRIEF)]
    assert len({depth for each in workloads for depth in each.decoder_steps}) > 1
    assert (Memory.RESIDENT in design.config.ram_depths) == (kind == "a resident block")
    predicted = [*(replay(design, each).cycles for each in workloads), replay_queue(design, workloads).cycles]
    error = CYCLE_TOLERANCE if design.window else 0
    assert [*checked.cycles, checked.queued_cycles] == pytest.approx(predicted, rel=error)


def test_stalls_refusals_resets_and_aborts_harm_no_other_request():
    check("tails ride", [*SCENARIOS[1:], *CROWDS, "processor"])


def test_nor_do_an_unsteady_memory_and_its_faults():
    check("a source and copied tails", [*CROWDS, *MEMORY_FAULTS], memory=Conditions(latency=4, stalls=40))


def test_the_windows_show_the_last_token_though_it_has_halted():
    check("tails ride", ["phases"])


def test_such_a_core_is_clean(tmp_path):
    model = random_model(1, **SIZES | LOOPED)
    utgen.generate(model, tmp_path / "core", lanes=2, numbers="dynamic", memory="external", slots=3)
    assert not any(utgen.lint(tmp_path / "core").messages.values())


def test_a_tail_that_is_left_out_is_caught():
    _, design, inputs = core("tails ride")
    selects_all = Control(Action.SELECT, Condition.ALWAYS, expected=False)
    careless = tuple(
        replace(each, condition=Condition.RUNNING, target=address + 1)
        if replace(each, delay=0) == selects_all
        else each
        for address, each in enumerate(design.executable.instructions)
    )
    design = replace(design, executable=replace(design.executable, instructions=careless))
    checked = check_core(
        rtl_files(design),
        "utgen_core",
        design,
        inputs,
        scenarios=["replies"],
        settings=BRIEF,
        simulator="icarus",
    )
    assert not checked.simulation.passed
