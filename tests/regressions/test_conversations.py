"""Conversations and samplers on each kind of core, and replies that are longer than their ring."""

from dataclasses import replace
from pathlib import Path

import pytest

import utgen
from utgen.store.folder import read_core
from utgen_golden.model.options import Options
from utgen_golden.model.settings import Settings
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_inputs, random_model
from utgen_hdl.compiler.capacity import Sizes, capacity_for
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.config import REPLY_RING
from utgen_hdl.export.files import DEFAULT_NAME, rtl_files
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.memory_port import MemoryPort
from utgen_tb.core.checking import TALKS, check_core
from utgen_tb.tools import toolchain, verilator

GEOMETRY, PORT = Geometry(2, 4), MemoryPort(64)
DECODER = {"encoder": False, "max_length": 16}
PLAIN = DECODER | {"halting": False, "max_steps": 1}
LONG = PLAIN | {
    "width": 4,
    "heads": 1,
    "transition": 4,
    "vocabulary": 6,
    "max_length": REPLY_RING + 20,
    "end": None,
}
RULES = {"repetition_penalty": 1.4, "suppressed": [2], "suppressed_at_first": [3, 4]}
RULES |= {"forced_start": 5, "forced_end": 1}
OK, NOT_HELD, ENDED = 0, 18, 21


def check(model, scenarios=TALKS, slots=1, port=None, general=False, inputs=None, **options):
    inputs = inputs or random_inputs(model, 2)
    capacity = capacity_for(Sizes(64, 64), GEOMETRY, slots, port) if general else None
    design = compile_for(quantize(model, inputs, "dynamic"), GEOMETRY, False, port, slots, capacity)
    options |= {"scenarios": scenarios, "simulator": "verilator", "random_state": True}
    checked = check_core(rtl_files(design), DEFAULT_NAME, design, inputs, **options)
    checked.simulation.check()
    return checked


@pytest.mark.parametrize(
    ("shape", "core"),
    [
        (DECODER, {}),
        (DECODER, {"slots": 3, "port": PORT}),
        (DECODER | {"halting": False, "kernels": (2, 2)}, {"slots": 2}),
        (PLAIN | {"sliding_window": 3}, {"slots": 2, "port": PORT, "general": True}),
    ],
    ids=["looped", "slots", "convolution", "general"],
)
def test_each_kind_of_core(shape, core):
    check(random_model(**shape), **core)


@pytest.mark.parametrize(("shape", "core"), [({}, {"slots": 2}), (PLAIN, {"port": PORT, "general": True})])
def test_a_models_own_penalty_and_bans(shape, core):
    model = random_model(**shape)
    options = Options.parse(
        model.options.model_dump(exclude_none=True) | {"checkpoint": RULES, "published": True}
    )
    checked = check(
        Model(options, model.tensors), ["replies", *TALKS], settings=Settings(token_limit=5), **core
    )
    assert not any(2 in reply.tokens for reply in checked.replies)


def test_each_scenario_catches_a_broken_unit():
    model = random_model(**PLAIN, width=4, transition=3)
    design = compile_for(quantize(model, [[1]]), GEOMETRY)
    files = rtl_files(design)
    for name in (name for name in files if name.endswith(("sifter.v", "keeper.v"))):
        files[name] = files[name].replace(b" + ", b" - ")
    checked = check_core(
        files, DEFAULT_NAME, design, [[1, 2]], scenarios=["replies", *TALKS], simulator="verilator"
    )
    assert [failure.split(":")[0] for failure in checked.simulation.failures] == ["shaping", "conversations"]


def test_a_long_reply_waits_its_turn():
    model, settings = random_model(**LONG), Settings.sampling(4, 1)
    inputs = [[1] * 18, [2], [3]]
    checked = check(model, ["queued"], 2, inputs=inputs, settings=settings, trace=False, optimization=1)
    assert checked.tokens_checked > 3 * REPLY_RING


def test_the_driver_drains_a_long_reply_and_keeps_part_of_it(tmp_path):
    choices = {"memory": "external", "bus_bits": 32, "slots": 2, "numbers": "dynamic"}
    folder = utgen.generate(random_model(**LONG), tmp_path / "delta", lanes=4, name="delta", **choices)
    core, here = read_core(folder), Path(__file__).parent
    compiler = toolchain.companion(toolchain.find("verilator").path, "c++")
    strict = ["-x", "c", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-c"]
    toolchain.check([compiler, *strict, folder / "driver/delta.c"], tmp_path)
    parts = [folder / "driver/delta.h", folder / "driver/delta.c"]
    parts += [here.parent / "utgen/slow/integration/memory_buses.cpp", here / "conversation_harness.cpp"]
    main = "".join(part.read_text() for part in parts).replace('#include "delta.h"', "")
    program = verilator.executable(core.rtl(), verilator.Build("delta", optimization=1, main=main))
    printed = toolchain.check([program, core.external_image()], tmp_path).splitlines()
    *whole, (wakes, held), refused, kept = ([*map(int, line.split())] for line in printed)

    model, settings = core.integer_model(), Settings(inverse_temperature=64, top_k=4)
    [reply] = model.decode([[1, 2]], settings)
    assert whole == [[result, *reply.tokens] for result in (OK, OK, ENDED)]
    assert wakes >= len(reply.tokens) > REPLY_RING
    assert (held, refused) == (model.decoder.max_length, [NOT_HELD])
    [turn] = model.decode([[1, 2, *reply.tokens[:2], 1, 2]], replace(settings, token_limit=4))
    assert kept == [OK, *turn.tokens]


def test_a_chat_on_a_general_cores_verilog_is_the_integer_models(talker, tmp_path):
    core = utgen.generate(talker, tmp_path / "core", general=True, context=96, lanes=16, slots=2)
    sampling = {"max_tokens": 4, "temperature": 1, "top_p": 0.9, "repetition_penalty": 1.2}
    turns = {}
    for on in ("integer", "verilator"):
        with utgen.chat(talker, core=core, on=on, **sampling) as chat:
            turns[on] = [chat.say(message) for message in ("Hello there", "Go on")]
    assert [turn.tokens for turn in turns["verilator"]] == [turn.tokens for turn in turns["integer"]]
    first, second = turns["verilator"]
    assert (first.kept, first.predicted) == (0, False)
    assert second.kept >= first.prompt_tokens
    assert second.cycles == pytest.approx(turns["integer"][1].cycles, rel=0.2)
