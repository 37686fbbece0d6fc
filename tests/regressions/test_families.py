"""A tiny checkpoint of each published family, from its folder to a synthesized core."""

import json

import pytest

import utgen
from utgen.cli import main


@pytest.fixture
def flow(tmp_path, capsys):
    def run(folder, *choices):
        choices += ("--context", "8", "--lanes", "4", "--target", "generic")
        status = main(["flow", str(folder), "-o", str(tmp_path / "core"), *choices, "--json"])
        printed = capsys.readouterr()
        assert status == 0, printed.err
        result = json.loads(printed.out)
        assert (result["passed"], result["numbers"]) == (True, "dynamic")
        assert result["verification"]["tensors_checked"]
        assert result["synthesis"]["luts"]

    return run


def test_it_passes_the_flow(flow, checkpoint, family):
    flow(checkpoint(family), "--memory", "chip")


def test_a_classifier_passes_the_flow(flow, checkpoint, encoder_family):
    flow(checkpoint(encoder_family, num_labels=3), "--memory", "chip")


def test_an_embedder_passes_the_flow(flow, embedder):
    flow(embedder, "--memory", "external", "--slots", "2")


def test_a_speech_model_passes_the_flow(flow, checkpoint):
    flow(checkpoint("whisper"), "--slots", "2")


def test_alberts_block_is_fetched_once_if_it_fits_the_buffer(checkpoint):
    folder, core = checkpoint("albert", num_labels=3), {"lanes": 4, "bus_bits": 32, "slots": 1}
    [streamed], [resident] = (
        utgen.classify(folder, [[1, 5, 7, 2]], on="verilator", **core, buffer=size)
        for size in (None, 1 << 16)
    )
    assert resident.probabilities == streamed.probabilities
    uses = [utgen.info(folder, **core, buffer=size).bus_use for size in (None, 1 << 16)]
    assert uses[1] < uses[0] / 2
