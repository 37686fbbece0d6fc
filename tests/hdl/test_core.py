"""Whole cores, in every variant, against the integer model."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from utgen_golden.formats.model_folder import read_model
from utgen_golden.ir.fused import Decision
from utgen_golden.model.settings import Settings
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_inputs, random_model
from utgen_hdl.compiler.pipeline import compile_model
from utgen_hdl.export.files import rtl_files
from utgen_hdl.perf.estimate import estimate
from utgen_tb.core import check_core, hard_weights

DATA = Path(__file__).parents[1] / "data"


def run(integer, inputs, lanes, encoder="chip", simulator="icarus", **options):
    """The replies that came out of the RTL, once every tensor and every cycle count has been checked."""
    design = compile_model(integer, lanes, encoder)
    checked = check_core(
        rtl_files(design), "utgen_core", design, inputs, scenarios=["replies"], simulator=simulator, **options
    )
    checked.simulation.check()
    settings = options.get("settings", Settings())
    replies = integer.decode(inputs, settings)
    assert checked.cycles == [estimate(design, reply, settings).cycles for reply in replies]
    return checked


EDGES = {
    "one head": ({"heads": 1}, 4),
    "one lane": ({}, 1),
    "one step": ({"max_steps": 1}, 6),
    "length 1": ({"max_length": 1}, 3),
    "a vocabulary of 2": ({"vocabulary": 2}, 16),
    "one feature for each head": ({"width": 3, "heads": 3, "transition": 1}, 8),
    "a norm for each head, after a folded one": (
        {"width": 16, "heads": 4, "encoder": False, "max_length": 1, "max_steps": 1}
        | {"norm": "rms", "norm_place": "pre", "head_norm": True},
        2,
    ),
}
SMALL = {"width": 6, "transition": 7, "vocabulary": 5, "max_length": 3, "max_steps": 3}


@pytest.mark.parametrize("edge", EDGES)
def test_edges(edge):
    shape, lanes = EDGES[edge]
    model = random_model(**SMALL | shape)
    inputs = random_inputs(model, 2)
    assert run(quantize(model, inputs), inputs, lanes).tensors_checked


@pytest.mark.parametrize("system_verilog", [False, True])
def test_no_x_reaches_a_port_in_either_language(system_verilog):
    """The harness fails on an unknown handshake or beat, and the K/V buffer starts unwritten."""
    model = random_model(**SMALL)
    inputs = random_inputs(model, 1)
    assert run(quantize(model, inputs), inputs, 4, system_verilog=system_verilog).tokens_checked


def test_padding_never_wins_when_every_logit_is_negative():
    model = read_model(DATA / "torch-odd-sizes")

    def lower_the_logits(operation):  # In the integers, since equalisation would undo it in the float model.
        if operation.decision is not Decision.BEST:
            return operation
        return replace(operation, bias=operation.bias.map(lambda rows: rows - 4000))

    [case, *_] = json.loads((DATA / "torch-odd-sizes" / "expected.json").read_text())
    integer = hard_weights.changed(quantize(model, [case["source"]]), lower_the_logits)
    inputs = [case["source"][:2]]
    assert integer.forward(case["source"], case["decoder_input"]).logits.max() < 0
    assert integer.vocabulary % 2
    assert max(run(integer, inputs, 8).replies[0].tokens) < integer.vocabulary


def test_every_id_is_data_and_the_host_encoder_gives_the_same_tokens():
    model = random_model(**SMALL, start=1, end=2)
    inputs = [[0, 1, 2], [3, 4], [2]]
    integer = quantize(model, inputs)
    on_chip, on_host = run(integer, inputs, 4), run(integer, inputs, 9, "host")
    assert on_chip.replies == on_host.replies


def test_a_prompt_gives_what_decoding_gave():
    model = random_model(3, **SMALL | {"max_length": 6}, encoder=False)
    integer = quantize(model, [[1, 2]])
    [expected] = integer.decode([[]])
    whole, rest = run(integer, [[], expected.tokens[:3]], 4).replies
    assert len(set(whole.steps)) > 1
    assert (rest.tokens, rest.steps) == (whole.tokens[3:], whole.steps[3:])
    assert rest.probabilities == whole.probabilities[3:]


@pytest.mark.parametrize("numbers", ["static", "dynamic"])
def test_layers_in_a_loop(numbers):
    model = random_model(**SMALL | {"max_length": 2, "max_steps": 2, "width": 4}, layers=5)
    integer = quantize(model, [[1, 2]], numbers)
    assert sum(len(labels) > 2 for labels in compile_model(integer, 16).tensors) > 20
    assert run(integer, [[1, 2]], 16, settings=Settings(1)).tensors_checked


@pytest.mark.parametrize("halted", ["copy", "reuse"])
def test_thirty_layers_are_no_longer_a_program_than_five(halted):
    models = (random_model(**SMALL, layers=layers, halted=halted) for layers in (5, 30))
    five, thirty = (compile_model(quantize(model, [[1]]), 4).executable.instructions for model in models)
    assert len(thirty) == len(five)


def test_ids_of_more_than_sixteen_bits():
    shape = {"width": 2, "heads": 1, "transition": 2, "max_length": 3, "max_steps": 1, "halting": False}
    model = random_model(**shape, vocabulary=65_540, encoder=False, tied=True, start=None)
    bias = np.where(np.arange(65_540) == 65_538, 30.0, 0.0)
    integer = quantize(Model(model.options, model.tensors | {"output.bias": bias}), [[65_539]], "dynamic")
    [reply] = run(integer, [[65_539, 3]], 16, simulator="verilator").replies
    assert reply.tokens == [65_538, 65_538]
