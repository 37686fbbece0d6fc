"""The typed program: what it computes in floats, how it prints, and what the verifier refuses."""

import re
from dataclasses import replace

import numpy as np
import pytest

from utgen_golden.ir.interpreter import Interpreter
from utgen_golden.ir.operations import Assign, Lookup, Product, Score
from utgen_golden.ir.printing import show
from utgen_golden.ir.program import Region
from utgen_golden.ir.values import Index, Table, Value
from utgen_golden.ir.verifier import MalformedProgram, verify
from utgen_golden.numbers import FORMATS
from utgen_golden.passes.front_end import float_program
from utgen_golden.passes.pipeline import Pipeline, outline, quantize
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import draw_model, random_inputs, random_model


@pytest.mark.parametrize("seed", range(60))
def test_the_float_program_equals_the_reference_before_and_after_its_passes(seed):
    model = draw_model(seed)
    source = random_inputs(model, 1, seed)[0] if model.encoder else []
    ids = np.random.default_rng(seed).integers(len(model.target_symbols), size=model.decoder.max_length)
    wanted = model.forward(source, ids).logits
    for program in (float_program(model), *(Pipeline(each).prepare(model) for each in FORMATS.values())):
        np.testing.assert_allclose(Interpreter(program).run(source, ids), wanted, atol=1e-7)


@pytest.mark.parametrize("numbers", FORMATS)
def test_every_stage_prints(numbers):
    stages = {}
    quantize(random_model(norm_place="pre"), [[1, 2]], numbers, stages.__setitem__)
    lowering = ["fold the step's signal", "fold norms" if numbers == "static" else "convert"]
    last = [*["drop absent biases"] * (numbers == "dynamic"), "tail"]
    assert list(stages) == ["front end", "equalise", *lowering, "fuse", "round", *last]
    assert re.search(r"%\d+: logit\[12\] = product\(x=\$\d+, weight=\[12x16\].*# logits", stages["front end"])
    assert re.search(r"fused\(feed=weights, .*rounding=>>\d+\)  # logits", stages["round"])
    assert "  tail:" in stages["tail"] and "  tail:" not in stages["round"]


@pytest.mark.parametrize("numbers", FORMATS)
@pytest.mark.parametrize("seed", range(8))
def test_the_operations_depend_on_shapes_and_options_alone(seed, numbers):
    model = draw_model(seed)
    zeros = Model(model.options, {name: tensor * 0 for name, tensor in model.tensors.items()})
    for weights in (model, zeros):
        text = show(quantize(weights, random_inputs(model, 1), numbers).program)
        assert without_shifts(text) == without_shifts(show(outline(model, numbers).program))


@pytest.mark.parametrize("options", [{}, {"tied": True}, {"final_norm": True}])
@pytest.mark.parametrize("scale", ["embedding_scale", "output_scale", "score_scale"])
def test_a_scale_changes_no_operation(scale, options):
    plain, scaled = (outline(random_model(**options, **{scale: value})).program for value in (1.0, 0.5))
    assert [each.label for each in plain] == [each.label for each in scaled]


def without_shifts(text):
    return re.sub(r"(, )?rounding=>>-?\d+", "", text)


def first(program, kind):
    return next(each for each in program if isinstance(each, kind))


@pytest.mark.parametrize(
    ("kind", "instead", "complaint"),
    [
        (Product, lambda each: [], "before it is made"),
        (Product, lambda each: [each, each], "is made twice"),
        (Product, lambda each: [replace(each, weight=each.bias.rows)], "has a matrix of shape"),
        (Product, lambda each: [replace(each, bias=Table.of(np.zeros(3)))], "has a table of another size"),
        (Score, lambda each: [replace(each, cache=each.query)], "which is not cached"),
        (Lookup, lambda each: [replace(each, table=Table(each.table.rows, Index.STEP))], "needs a step"),
        (Assign, lambda each: [each, replace(each, result=Value("y", 16))], "is no variable"),
        (Assign, lambda each: [each, replace(each, result=Value("y", 3, variable=True))], "differs in shape"),
    ],
)
def test_the_verifier_refuses_a_broken_program(kind, instead, complaint):
    verify(program := float_program(random_model()))
    broken = first(program, kind)
    with pytest.raises(MalformedProgram, match=complaint):
        verify(program.rewritten(lambda each: instead(each) if each is broken else [each]))


def test_the_verifier_refuses_a_tail_that_lacks_its_beginning():
    program = outline(random_model(layers=2)).program
    decoder = replace(program.decoder, tail=Region.of(list(program.decoder.tail)[1:]))
    with pytest.raises(MalformedProgram, match="before it is made"):
        verify(replace(program, decoder=decoder))
