import json
import shutil
from xml.etree import ElementTree

import pytest

import utgen
from utgen.cli import main


def test_info_gives_shape_options_memory_and_cycles(command, model, capsys):
    result = command("info", model, "abc", "--lanes", 2)
    assert (result["shape"]["width"], result["shape"]["decoder_transition"], result["lanes"]) == (4, 6, 2)
    assert result["options"]["halting"]["mix"] == "sum"
    assert result["memory_bits"] == sum(memory["bits"] for memory in result["memories"])
    assert main(["info", str(model), "abc", "--lanes", "2"]) == 0
    assert f"{result['predictions'][0]['cycles']:,}\n" in capsys.readouterr().out


def test_the_host_encoder_takes_fewer_cycles_and_weights(model):
    chip, host = (utgen.info(model, encoder=encoder) for encoder in ("chip", "host"))
    assert host.cycles_per_token < chip.cycles_per_token
    assert host.memories[0]["bits"] < chip.memories[0]["bits"]


@pytest.mark.parametrize(
    ("changes", "reason"), [({"halting": False}, "has none"), ({"max_steps": 1}, "one step")]
)
def test_info_says_plainly_when_halting_saves_nothing(tiny, changes, reason):
    halting = utgen.info(tiny(**changes)).halting
    assert halting.saves == halting.could_save == 0
    assert halting.summary.startswith("Halting saves nothing")
    assert reason in halting.summary


def test_halting_can_save_far_less_where_halted_states_evolve(tiny):
    copy, evolve = (
        utgen.info(tiny(encoder=False, end=None, max_steps=6, max_length=12, halted=halted), [""]).halting
        for halted in ("copy", "evolve")
    )
    assert 0 < copy.saves < copy.could_save
    assert evolve.could_save < 0.25 < 0.5 < copy.could_save
    assert "evolve" in evolve.summary


def test_a_core_that_is_too_big_for_a_part_is_told_before_synthesis(model):
    assert "Lattice ECP5 LFE5U-85F" in utgen.info(model).fits
    assert "Lattice ECP5 LFE5U-85F" not in utgen.info(model, lanes=157).fits


def test_the_sweep_is_info_at_each_number_of_lanes(command, model, tmp_path):
    plot = tmp_path / "lanes.svg"
    one, four = command("sweep", model, 4, 1, "-o", plot)["choices"]
    info = utgen.info(model, lanes=4)
    assert (four["dsps"], four["cycles_per_token"]) == (info.multipliers, info.cycles_per_token)
    assert one["dsps"] < four["dsps"]
    assert one["cycles_per_token"] > four["cycles_per_token"]
    assert {"DSPs", "block RAMs of 18 Kbit"} <= set(ElementTree.parse(plot).getroot().itertext())

    assert [choice["lanes"] for choice in command("sweep", model, "-o", plot)["choices"]] == [
        1,
        2,
        4,
        8,
        12,
        16,
    ]
    plot.write_text("<svg>a drawing</svg>")
    assert "did not write it" in command("sweep", model, "-o", plot, status=2)["error"]


@pytest.fixture
def ten_billion(tmp_path):
    """A folder with only a Llama's `config.json`."""
    sizes = {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 41, "vocab_size": 128256}
    heads = {"num_attention_heads": 32, "num_key_value_heads": 8}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "llama", **sizes, **heads}))
    return tmp_path


def test_ten_billion_parameters_are_costed_without_weights(command, ten_billion):
    result = command("info", ten_billion, "--lanes", 1024, "--memory", "chip")
    matrices = 41 * 4096 * (2 * 4096 + 2 * 1024 + 3 * 14336) + 128256 * 4096
    assert result["parameters"] == matrices + 128256 * 4096 + (2 * 41 + 1) * 4096
    assert 1 < result["cycles_per_token"] / (matrices / 1024) < 1.1
    assert result["fits"] == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["info", "1 2"], "weights"), (["generate", "-o", "core", "--memory", "chip"], "would hold")],
)
def test_what_needs_more_than_a_shape_is_refused(command, ten_billion, arguments, cause):
    assert cause in command(arguments[0], ten_billion, *arguments[1:], status=2)["error"]


def test_a_configuration_alone_costs_what_the_core_does(checkpoint, family, tmp_path):
    shutil.copy((whole := checkpoint(family)) / "config.json", tmp_path)
    outlined, quantized = utgen.info(tmp_path, lanes=8), utgen.info(whole, [[1]], lanes=8)
    assert (outlined.parameters, outlined.memories) == (quantized.parameters, quantized.memories)
    [choice] = utgen.sweep(tmp_path, lanes=[8]).choices
    assert (choice.dsps, choice.cycles_per_token) == (quantized.multipliers, outlined.cycles_per_token)


def test_a_shape_table_predicts_the_cycles_of_a_model_without_halting(tiny, tmp_path):
    whole = tiny(halting=False, end=None)
    shape = "[shape]\nwidth = 4\ntransition = 6\nvocabulary = 6\n"
    (tmp_path / "model.toml").write_text((whole / "model.toml").read_text() + shape)
    outlined, quantized = utgen.info(tmp_path), utgen.info(whole, "abcd", numbers="static")
    assert (outlined.memories, outlined.cycles_per_token) == (quantized.memories, quantized.cycles_per_token)


def test_the_sweep_stops_at_the_lanes_that_a_burst_can_feed(checkpoint):
    choices = utgen.sweep(checkpoint("ouro"), bus_bits=32, burst_beats=4).choices
    assert choices[-1].lanes == 16
