"""What is told of a core with external memory before anything is built."""

import json

import pytest

import utgen
from utgen.cores.planning import make_plan
from utgen.cores.subject import Subject
from utgen.synthesis import parts
from utgen_golden.reference.random_model import random_model

WIDTH, TRANSITION, LAYERS, VOCABULARY = 256, 512, 3, 1024
MATRIX_BYTES = LAYERS * WIDTH * (4 * WIDTH + 3 * TRANSITION) + VOCABULARY * WIDTH


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    sizes = {"hidden_size": WIDTH, "intermediate_size": TRANSITION, "num_hidden_layers": LAYERS}
    sizes |= {
        "vocab_size": VOCABULARY,
        "num_attention_heads": 4,
        "max_position_embeddings": 256,
        "eos_token_id": 2,
    }
    (folder / "config.json").write_text(json.dumps({"model_type": "llama", **sizes}))
    return folder


def test_a_token_reads_each_matrix_once_and_little_else(command, config):
    eight, four = (command("info", config, "--weight-bits", bits) for bits in (8, 4))
    assert MATRIX_BYTES < eight["bytes_per_token"] < 1.08 * MATRIX_BYTES
    assert 0.5 < four["bytes_per_token"] / eight["bytes_per_token"] < 0.65
    assert eight["cycles_per_generated_token"] >= eight["bytes_per_token"] / 16
    assert 0.8 < eight["bus_use"] < 1


def test_the_slower_of_the_memory_and_the_core_sets_the_pace(command, config):
    slow = command("info", config, "--board", "ulx3s")
    assert (slow["speed"]["limited_by"], slow["speed"]["has_room"]) == ("memory", True)
    assert slow["speed"]["estimated_tokens_per_second"] == pytest.approx(
        97e6 / slow["bytes_per_token"], rel=0.01
    )
    fast = utgen.info(config, bandwidth=20_000, clock_mhz=50)
    assert fast.speed.limited_by == "core"
    assert fast.speed.estimated_tokens_per_second == pytest.approx(
        50e6 / fast.cycles_per_generated_token, rel=0.01
    )


def test_a_board_chooses_what_is_left_open(command, config):
    wide = command("info", config, "--board", "kv260")
    assert (wide["memory"]["ports"], wide["memory"]["bus_bits"], wide["speed"]["lacks"]) == (4, 128, [])
    assert wide["speed"]["estimated_seconds_to_first_token"] == pytest.approx(
        wide["cycles_to_first_token"] / 300e6, rel=0.01
    )
    assert command("info", config, "--board", "kv260", "--ports", 2)["memory"]["ports"] == 2

    small = command("info", config, "--board", "orangecrab")
    assert (small["lanes"], small["speed"]["lacks"]) == (8, [])
    given = command("info", config, "--board", "orangecrab", "--lanes", 64)
    assert given["lanes"] == 64
    assert "DSPs" in given["speed"]["lacks"][0]


def test_with_weights_on_chip_a_board_gives_its_clock_and_its_fit(command, model):
    result = command("info", model, "--board", "ulx3s", "--lanes", 200)
    assert (result["memory"], result["speed"]["limited_by"]) == (None, "core")
    assert result["speed"]["estimated_tokens_per_second"] == pytest.approx(
        50e6 / result["cycles_per_generated_token"], rel=0.01
    )
    assert "DSPs" in result["speed"]["lacks"][0]


def test_flow_takes_a_board_too(command, model, tmp_path):
    flags = "--board", "ulx3s", "--lanes", 200, "-o", tmp_path / "core"
    assert "ULX3S lacks" in command("flow", model, *flags, status=2)["error"]


def test_a_core_that_no_choice_fits_on_the_board_is_refused(tmp_path):
    with pytest.raises(utgen.InputError, match=r"OrangeCrab lacks .* block RAMs; give --memory external"):
        utgen.generate("g2p", tmp_path / "core", board="orangecrab")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--bandwidth", 0], "above 0"),
        (["--bandwidth", 100, "--board", "arty"], "not both"),
        (["--clock", 50], "--board or --bandwidth"),
        (["--bandwidth", 100, "--memory", "chip"], "give --memory external"),
        (["--address-bits", 16], "--address-bits"),
    ],
)
def test_what_cannot_be_estimated_is_refused(command, config, flags, cause):
    assert cause in command("info", config, *flags, status=2)["error"]


def test_a_sweep_takes_only_the_lanes_that_can_be_built(config):
    swept = utgen.sweep(config, weight_bits=4, burst_beats=8)
    assert [choice.lanes for choice in swept.choices] == [16, 32, 64, 128]


def test_verify_plans_less_for_a_larger_core(config):
    subject = Subject(config, download=False)
    plan = make_plan(subject, subject.design(outlined=True), "verilator", seed=0, count=None)
    assert not plan.thorough
    assert 0 < max(map(len, plan.inputs)) <= plan.token_limit < 256


def test_four_bits_that_drift_are_named_as_the_cause():
    subject = Subject(random_model(1, encoder=False, width=32, layers=2), numbers="dynamic", weight_bits=4)
    with pytest.warns(UserWarning, match="4-bit weights.*--weight-bits 8"):
        assert subject.check().divergence > 0.02


def test_slots_cost_block_rams_beside_their_activations():
    def others(slots):
        subject = Subject(random_model(encoder=False, max_length=512), numbers="dynamic", slots=slots)
        return parts.other_blocks(subject.design(8, outlined=True))

    assert others(4) - others(1) == 3 + 4 + 8  # sigmoids, ids and replies
