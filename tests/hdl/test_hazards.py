"""Nothing stalls after issue, so a delay that is too short gives a wrong answer. The checker must see it."""

from dataclasses import replace

import pytest

from utgen_golden.passes.pipeline import outline, quantize
from utgen_golden.reference.random_model import random_model
from utgen_hdl.compiler import pipeline
from utgen_hdl.compiler.hazards import Hazard, check_hazards
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.compiler.rolling import roll_layers
from utgen_hdl.export.files import DEFAULT_NAME, rtl_files
from utgen_hdl.isa.codes import Action
from utgen_hdl.isa.encoding import assemble
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.instructions import Control, Work
from utgen_tb.core import check_core

SMALL = {"width": 6, "transition": 7, "vocabulary": 5, "max_length": 3, "max_steps": 2}
LLAMA = {"encoder": False, "norm": "rms", "norm_place": "pre", "positions": "rotary", "key_value_heads": 1}
LLAMA |= {"head_size": 4, "head_norm": True, "activation": "silu", "gated": True}


def hurried(instructions, address):
    return tuple(
        replace(each, delay=each.delay - (index == address)) for index, each in enumerate(instructions)
    )


def check(design, instructions):
    check_hazards(replace(design.config, program=assemble(instructions)))


@pytest.mark.parametrize(
    ("shape", "numbers", "geometry"),
    [({"kernels": (2, 1)}, "static", Geometry(2, 6)), (LLAMA, "dynamic", Geometry(1, 3))],
)
def test_every_delay_is_caught_when_it_is_one_cycle_short(shape, numbers, geometry):
    design = compile_for(outline(random_model(**SMALL | shape), numbers), geometry)
    instructions = design.executable.instructions
    check(design, instructions)
    delayed = [address for address, each in enumerate(instructions) if each.delay]
    assert len(delayed) > 30
    for address in delayed:
        with pytest.raises(Hazard, match=r"reads .* 1 cycles? before instruction \d+ has written it"):
            check(design, hurried(instructions, address))


def test_with_slots_each_rest_is_needed_and_none_stands_in_for_a_wait_on_other_positions():
    model = random_model(**SMALL | {"encoder": False, "heads": 1, "kernels": (2, 2)})
    design = compile_for(outline(model, "static"), Geometry(2, 4), slots=3)
    instructions = design.executable.instructions
    work = {address: each for address, each in enumerate(instructions) if isinstance(each, Work)}
    short = {address: replace(each, rest=each.rest - 1) for address, each in work.items() if each.rest}
    alone = {address: replace(each, delay=0, rest=each.pause) for address, each in work.items() if each.delay}
    assert len(short) > 10 and alone
    for address, wrong in [*short.items(), *alone.items()]:
        with pytest.raises(Hazard):
            check(design, (*instructions[:address], wrong, *instructions[address + 1 :]))


@pytest.mark.parametrize(("error", "message"), [(1, "too many turns"), (-1, "too few turns")])
def test_a_wrong_loop_count_is_caught_though_every_label_is_right(error, message, monkeypatch):
    def miscounted(*arguments):
        rolled = roll_layers(*arguments)
        [end] = (
            at
            for at, item in enumerate(rolled)
            if isinstance(item, Control) and item.action is Action.NEXT_LAYER
        )
        rolled[end] = replace(rolled[end], last_layer=rolled[end].last_layer + error)
        return rolled

    model = outline(random_model(**SMALL | {"max_steps": 1}, encoder=False, halting=False, layers=5))
    compile_for(model, Geometry(2, 4))
    monkeypatch.setattr(pipeline, "roll_layers", miscounted)
    with pytest.raises(Hazard, match=message):
        compile_for(model, Geometry(2, 4))


def test_the_compiler_lets_no_hazard_out(monkeypatch):
    monkeypatch.setattr(pipeline, "schedule", lambda instructions, *_, **__: instructions)
    with pytest.raises(Hazard):
        pipeline.compile_model(outline(random_model(**SMALL)), 4)


@pytest.mark.parametrize("result", ["self_attention.powers", "transition"])
def test_the_rtl_goes_wrong_where_the_checker_says(result):
    """Too soon for a maximum, and for a norm's moments."""
    model = random_model(**SMALL | {"max_steps": 1}, encoder=False, halting=False)
    design = compile_for(quantize(model, [[1]]), Geometry(2, 6))
    instructions, label = design.executable.instructions, f"decoder.layers.0.{result}"
    address = next(
        at for at, each in enumerate(instructions) if isinstance(each, Work) and label in each.note.labels
    )
    with pytest.raises(Hazard, match=f"instruction {address} reads"):
        check(design, hurried(instructions, address))

    hasty = replace(
        design, executable=replace(design.executable, instructions=hurried(instructions, address))
    )
    checked = check_core(
        rtl_files(hasty), DEFAULT_NAME, hasty, [[]], scenarios=["replies"], simulator="icarus"
    )
    [failure] = checked.simulation.failures
    assert label in failure
