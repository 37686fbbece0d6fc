"""Whole cores that draft, against the integer model and the replay."""

from dataclasses import replace
from functools import cache

import pytest

import utgen
from utgen_golden.ir.values import Constant
from utgen_golden.passes.followers import find_followers, with_followers
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.random_model import random_inputs, random_model
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.export.files import rtl_files
from utgen_hdl.isa.codes import Action, Condition
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.instructions import Control
from utgen_hdl.memory_port import MemoryPort
from utgen_hdl.perf.estimate import replay, replay_queue
from utgen_hdl.perf.memory_timing import CYCLE_TOLERANCE
from utgen_tb.core import check_core
from utgen_tb.core.checking import CORNERS, CROWDS, DRAFTS, TALKS
from utgen_tb.dram.model import Conditions
from utgen_tb.signoff.soak import DRAFTING, soak_general

SIZES = {"width": 8, "heads": 2, "transition": 12, "vocabulary": 23, "max_length": 14, "encoder": False}
KINDS = {
    "one step": {"halting": False, "max_steps": 1, "sliding_window": 3},
    "copied tails": {"max_steps": 3, "end": 5},
    "riding tails": {"max_steps": 3, "layers": 2, "halted": "evolve"},
    "a coda": {"halting": False, "max_steps": 2, "coda": 1, "kernels": (2, 1)},
    "a source": {"encoder": True, "max_steps": 2, "end": 4},
}


@cache
def core(kind):
    model = random_model(3, **SIZES | KINDS[kind])
    inputs = [ids[:5] for ids in random_inputs(model, 3)]
    integer = with_followers(quantize(model, inputs), Constant.of(find_followers(model)))
    return compile_for(integer, Geometry(2, 8), port=MemoryPort(32), slots=3), inputs


def check(design, inputs, scenarios, **options):
    return check_core(
        rtl_files(design), "utgen_core", design, inputs, scenarios=scenarios, random_state=True, **options
    )


def kinds(*in_ci):
    return [kind if kind in in_ci else pytest.param(kind, marks=pytest.mark.long) for kind in KINDS]


@pytest.mark.parametrize("kind", kinds("copied tails"))
def test_every_tensor_and_counter_is_right_whichever_guesses_are(kind):
    design, inputs = core(kind)
    checked = check(design, inputs, ["replies", "queued", *DRAFTS, "conversations"])
    checked.simulation.check()
    estimates = [replay(design, workload) for workload in checked.workloads]
    assert 0 < sum(each.guesses_kept for each in estimates) < sum(each.guesses for each in estimates)
    predicted = [*(each.cycles for each in estimates), replay_queue(design, checked.workloads).cycles]
    assert [*checked.cycles, checked.queued_cycles] == pytest.approx(predicted, rel=CYCLE_TOLERANCE)


@pytest.mark.parametrize("kind", kinds())
def test_guesses_bear_crowds_and_an_unsteady_memory(kind):
    scenarios = [*DRAFTS, *CROWDS, *TALKS, *CORNERS, "phases"]
    check(*core(kind), scenarios, memory=Conditions(latency=4, stalls=40)).simulation.check()


@pytest.mark.long
def test_a_general_core_drafts_for_random_models():
    soak_general(range(24), DRAFTING).simulation.check()


@pytest.mark.long
def test_a_guess_that_yields_out_of_turn_is_caught():
    design, inputs = core("one step")
    careless = tuple(
        replace(each, condition=Condition.DONE)
        if isinstance(each, Control) and (each.action, each.condition) == (Action.SELECT, Condition.DUE)
        else each
        for each in design.instructions
    )
    design = replace(design, executable=replace(design.executable, instructions=careless))
    assert not check(design, inputs, ["replies"], simulator="icarus").simulation.passed


def test_a_stored_core_counts_the_drafts_that_are_predicted(tmp_path):
    model = random_model(3, **SIZES | KINDS["one step"])
    core = utgen.generate(model, tmp_path / "core", lanes=16, memory="external", bus_bits=32)
    [counted], [predicted] = (utgen.decode(core, [[1, 2]], on=on) for on in ("verilator", "integer"))
    assert counted.drafts.tokens_per_pass > 1
    assert replace(counted.drafts, predicted=True) == predicted.drafts
    assert not any(utgen.lint(core).messages.values())


def test_decode_and_report_show_tokens_a_pass_unless_drafts_are_off(tmp_path):
    model = random_model(**SIZES | KINDS["one step"]).with_calibration(["1 2 3"])
    core = {"lanes": 16, "memory": "external", "bus_bits": 32}
    [drafted], [plain] = (utgen.decode(model, [[1]], **core, draft=draft) for draft in ("auto", "off"))
    assert drafted.drafts.tokens_per_pass > 1
    assert replace(drafted, drafts=None) == plain
    assert "tokens a pass" in " ".join(utgen.report(model, output=tmp_path / "page.html", **core).findings)
