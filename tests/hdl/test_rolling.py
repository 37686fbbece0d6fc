"""Layers that alternate, or that are run again, in loops and in the image."""

import pytest

from utgen_golden.families.importer import convert
from utgen_golden.passes.pipeline import outline, quantize
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_model
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.memory_port import MemoryPort

SMALL = {
    "width": 4,
    "transition": 3,
    "encoder": False,
    "halting": False,
    "max_steps": 1,
    "positions": "rotary",
}


def compiled(port=None, **keywords):
    return compile_for(outline(random_model(**SMALL | keywords), "dynamic"), Geometry(2, 2), port=port)


@pytest.mark.parametrize("pattern", [(True, False), (True, True, True, False)])
def test_more_periods_of_a_pattern_are_no_longer_a_program(pattern):
    four, seven = (compiled(layers=count * len(pattern), rotary_layers=pattern) for count in (4, 7))
    assert len(seven.instructions) == len(four.instructions)
    labels = [label for labels in seven.tensors for label in labels if ".layers." in label]
    assert sorted(labels) == sorted(each.label for each in seven.model.program if ".layers." in each.label)


def test_the_inner_loops_turns_share_their_tables_and_not_their_keys():
    one, three = (compiled(inner_steps=turns).executable.depths for turns in (1, 3))
    for memory in (Memory.WEIGHTS, Memory.SCALES, Memory.BIASES):
        assert three[memory] == one[memory]
    assert three[Memory.CACHE] == 2 * one[Memory.CACHE]  # Each step has four layers' for two.


def test_an_outline_shares_just_what_the_integers_do():
    model = random_model(**SMALL, inner_steps=2, tied=True)
    forms = outline(model, "dynamic"), quantize(model, None, "dynamic")
    outlined, quantized = (compile_for(form, Geometry(2, 2)).executable for form in forms)
    assert outlined == quantized


@pytest.mark.parametrize("family", ["gemma3_text", "smollm3", "hrm_text"])
def test_a_published_shape_takes_under_half_of_a_thousand_instructions(family):
    model = outline(Model(*convert({"model_type": family}, None, None)), "dynamic")
    assert len(compile_for(model, Geometry(8, 64), port=MemoryPort(512, 40)).instructions) < 500
