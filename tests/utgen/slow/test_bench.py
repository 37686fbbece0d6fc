"""Each count of cycles is a bound, so that a gain breaks nothing. Lower one when the design gets faster."""

from dataclasses import replace

import pytest

import utgen
from utgen.benchmarks import studies
from utgen.benchmarks.measuring import measure
from utgen.benchmarks.workloads import BENCHMARKS, SLOT_BENCHMARKS, STREAMING_BENCHMARKS, tenfold_g2p
from utgen.cli import main


@pytest.mark.parametrize(("name", "most_cycles", "most_dsps"), [("tiny", 6230, 38), ("small", 5576, 62)])
def test_the_small_workloads_on_the_rtl(command, name, most_cycles, most_dsps):
    (result,) = command("bench", name)["workloads"]
    cycles = result["cycles"]
    assert (result["simulated"], result["tokens"]) == (True, 16)
    assert cycles <= most_cycles
    assert result["dsps"] <= most_dsps
    assert sum(result["by_operation"].values()) == cycles
    assert result["speedup"] == pytest.approx(result["baseline"]["cycles_per_token"] * 16 / cycles, abs=0.01)


@pytest.mark.parametrize(
    ("name", "inputs", "most_cycles", "least_use"),
    [("wide", 1, 439707, 0.85), ("g2p-64", 100, 7957245, 0.75), ("g2p-128", 100, 4574337, 0.62)],
)
def test_the_large_workloads_by_prediction(name, inputs, most_cycles, least_use):
    (result,) = utgen.bench(name, simulate=False).workloads
    assert (result.simulated, result.inputs) == (False, inputs)
    assert result.cycles <= most_cycles
    assert result.multiplier_use >= least_use


def test_the_looped_workload_by_prediction():
    looped = STREAMING_BENCHMARKS["looped"]
    result, [reply] = measure("looped", looped, simulate=False), looped.replies
    assert (result.tokens, result.bus_bits, {*reply.steps}) == (32, 64, {1, 2, 3, 4})
    # Random weights give near ties, at which any rounding may turn the reply. The gate is float's.
    assert 1.7 < sum(looped.subject.model.decode([], 32).steps) / 32 < 2.3
    assert sum(reply.steps) == 76  # The manual's cycles are for this reply.
    assert 0.9 < result.bus_use < 1
    assert sum(result.by_operation.values()) == result.cycles
    assert result.split.memory + result.split.computing == result.cycles


def test_a_simulation_reads_the_split_from_the_cores_counters(command, monkeypatch):
    narrow = replace(BENCHMARKS["tiny"], tokens=3, choices={"memory": "external", "bus_bits": 32, "slots": 1})
    monkeypatch.setitem(STREAMING_BENCHMARKS, "chat", narrow)
    (result,) = command("bench", "chat")["workloads"]
    counted, predicted = result["split"], narrow.estimate.split
    assert sum(counted.values()) == result["cycles"]
    assert counted["host"] == 0
    assert counted["memory"] != predicted.memory
    assert counted["computing"] == pytest.approx(predicted.computing, rel=0.03)


@pytest.mark.parametrize(("name", "most_cycles"), [("tiny-queued", 73920), ("small-queued", 62713)])
def test_queued_requests_hide_the_waits(name, most_cycles):
    assert SLOT_BENCHMARKS[name].estimate.cycles <= most_cycles


def test_a_wrong_prediction_is_a_failure():
    benchmark = replace(BENCHMARKS["tiny"])
    vars(benchmark)["estimate"] = replace(benchmark.estimate, cycles=benchmark.estimate.cycles - 1)
    with pytest.raises(utgen.CheckFailed, match="on the RTL"):
        measure("tiny", benchmark, simulate=True)


def test_the_text_gives_each_baseline_with_its_operands(capsys):
    assert main(["bench", "tiny", "--no-simulate"]) == 0
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("not simulated", "8 x 16", "16 x 16", "902", "transition"))


@pytest.mark.long
def test_the_buffer_and_halting_each_save_cycles(command, monkeypatch):
    monkeypatch.setattr(studies, "SCORED_INPUTS", 100)
    monkeypatch.setattr(studies, "TIMED_INPUTS", 10)
    tables = command("bench", "savings")["studies"]
    built, no_buffer, no_halting, neither, fixed = tables["savings"]
    assert built["ratio"] == 1
    assert 1.5 < no_buffer["ratio"] < neither["ratio"]
    assert 1.3 < no_halting["ratio"] < neither["ratio"]
    assert "as accurate" in fixed["core"]
    assert 0.8 < fixed["ratio"] < no_halting["ratio"]

    halting, *trained, as_accurate = tables["depths"]
    assert [row["steps_per_position"] for row in trained] == [3, 4, 5, 6]
    assert halting["accuracy"] >= max(row["accuracy"] for row in trained) - 0.01
    assert as_accurate["ratio"] >= 1.5


def test_cycles_grow_no_faster_than_the_context(monkeypatch):
    monkeypatch.setattr(studies, "CONTEXTS", (16, 160))
    assert 1 < utgen.bench("context", simulate=False).studies["context"][1]["ratio"] < 10


def test_the_large_model_has_ten_times_the_weights():
    small, large = (
        sum(t.size for t in model.tensors.values()) for model in (utgen.load("g2p"), tenfold_g2p())
    )
    assert 10 <= large / small < 10.5


@pytest.mark.parametrize(("name", "cause"), [("huge", "Choose from tiny"), ("words", "needs --clock")])
def test_bad_arguments_are_refused_before_any_work(command, name, cause):
    assert cause in command("bench", "wide", name, status=2)["error"]
