"""Whole cores with external memory, and what the compiler promises of them."""

import re
from dataclasses import replace
from functools import cache

import pytest

from utgen_golden.model.settings import Settings
from utgen_golden.passes import shrink
from utgen_golden.passes.pipeline import outline, quantize
from utgen_golden.reference.random_model import random_inputs, random_model
from utgen_golden.support.errors import InputError
from utgen_hdl.compiler import layout
from utgen_hdl.compiler.flat_image import flat_image
from utgen_hdl.compiler.pipeline import compile_for, compile_model
from utgen_hdl.export.files import rtl_files
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.codes import Action, Condition
from utgen_hdl.isa.instructions import Control
from utgen_hdl.memory_port import MemoryPort
from utgen_hdl.perf.estimate import estimate
from utgen_tb.core import SCENARIOS, check_core
from utgen_tb.core.checking import MEMORY_FAULTS
from utgen_tb.dram.model import IMAGE_FILE, Conditions

SIZES = {"width": 12, "heads": 3, "transition": 40, "vocabulary": 70, "max_steps": 2}
PUBLISHED = {"norm": "rms", "norm_place": "pre", "activation": "silu", "gated": True, "positions": "rotary"}
KINDS = {
    "translator": (
        SIZES | {"kernels": (2, 1), "max_length": 5},
        "static",
        8,
        12,
        MemoryPort(64, 40, 16, 256),
    ),
    "chat": (
        SIZES
        | PUBLISHED
        | {"encoder": False, "layers": 3, "key_value_heads": 1, "tied": True, "max_length": 18},
        *("dynamic", 5, 16, MemoryPort(32)),
    ),
    "ports": (SIZES | {"max_length": 5}, "dynamic", 8, 32, MemoryPort(32, 40, 32, ports=8)),
}


@cache
def core(kind):
    shape, numbers, weight_bits, lanes, port = KINDS[kind]
    model = random_model(1, **shape)
    inputs = [ids[:5] for ids in random_inputs(model, 2)]
    design = compile_model(quantize(model, inputs, numbers, weight_bits=weight_bits), lanes, port=port)
    return rtl_files(design), design, inputs


def check(kind, **options):
    files, design, inputs = core(kind)
    return check_core(files, "utgen_core", design, inputs, random_state=True, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_cycles_on_the_ideal_memory_are_predicted(kind):
    (_, design, inputs), checked = core(kind), check(kind, scenarios=["replies"])
    checked.simulation.check()
    predicted = [estimate(design, reply).cycles for reply in design.model.decode(inputs)]
    assert predicted == pytest.approx(checked.cycles, rel=0.03)


@pytest.mark.parametrize("kind", KINDS)
def test_results_do_not_depend_on_the_memory_and_faults_leave_nothing_behind(kind):
    unsteady = Conditions(base=(1 << 32) - 4096, latency=4, stalls=40)
    scenarios = [*SCENARIOS, *MEMORY_FAULTS, "waits"] if kind != "chat" else ["replies", "settings"]
    simulation = check(kind, scenarios=scenarios, memory=unsteady).simulation
    simulation.check()
    assert simulation.tests == len(scenarios)


def test_an_independent_memory_agrees():
    check("translator", scenarios=["replies"], settings=Settings(2), memory=None).simulation.check()


def test_a_read_that_does_not_wait_for_its_write_is_caught():
    _, design, inputs = core("translator")
    hasty = tuple(
        replace(each, condition=Condition.ALWAYS, expected=False)
        if isinstance(each, Control) and each.action is Action.FLUSH
        else each
        for each in design.executable.instructions
    )
    design = replace(design, executable=replace(design.executable, instructions=hasty))
    checked = check_core(
        rtl_files(design),
        "utgen_core",
        design,
        inputs[1:],
        scenarios=["replies"],
        settings=Settings(1, 1),
        simulator="icarus",
    )
    assert not checked.simulation.passed


def test_a_read_that_does_not_give_way_to_writes_is_caught():
    files, design, inputs = core("ports")
    master = "utgen_core_master.v"
    hasty = files | {master: re.sub(r"yielding <= .*", "yielding <= 0;", files[master].decode()).encode()}
    [failure] = check_core(hasty, "utgen_core", design, inputs, scenarios=["replies"]).simulation.failures
    assert "a read did not give way to writes" in failure


def test_the_register_that_holds_some_of_a_signals_bits_is_named_after_it():
    verilog = core("chat")[0]["utgen_core_engine_streamer_fetcher_matrix_address_generator.v"].decode()
    assert re.search(r"beat_payload_part\[\d+:0\] <= jump_payload;", verilog)
    assert not re.search(r"^ +\w+_choice(_\d+)? <= ", verilog, re.MULTILINE)


def test_ports_that_share_an_independent_memory_agree():
    check("ports", scenarios=["replies"], settings=Settings(1, 1), memory=None).simulation.check()


def test_tiles_of_one_image_with_the_narrow_words_of_another_are_caught():
    """Each of the two checkers finds only whole frames of one image."""
    files, design, inputs = core("ports")
    window, image = design.window, flat_image(design)
    other = quantize(random_model(2, **KINDS["ports"][0]), inputs, "dynamic")
    stale = flat_image(compile_for(other, design.geometry, port=window.port))
    checksums = slice(*(4 * window.checksums[memory].end for memory in (Memory.BIASES, Memory.WEIGHTS)))
    for part in (checksums, slice(window.starts[Memory.WEIGHTS], None)):
        image[part] = stale[part]
    files = files | {IMAGE_FILE: image.tobytes()}
    checked = check_core(files, "utgen_core", design, inputs, scenarios=["refused_image"], random_state=True)
    assert checked.simulation.failures == ["Nothing was compared."]  # since no token came


def test_a_large_embedding_beside_four_bit_weights_takes_half_the_room(monkeypatch):
    model = random_model(1, **SIZES | PUBLISHED | {"encoder": False, "vocabulary": 700, "max_length": 5})
    inputs = random_inputs(model, 1)
    usual = compile_model(quantize(model, inputs, "dynamic", weight_bits=4), 16, port=MemoryPort())
    monkeypatch.setattr(shrink, "LARGE_EMBEDDING", 700 * SIZES["width"])
    monkeypatch.setattr(layout, "_MANY_SCALES", 0)
    shrunk = compile_model(quantize(model, inputs, "dynamic", weight_bits=4), 16, port=MemoryPort())
    assert usual.window.image_bytes - shrunk.window.image_bytes > 700 * SIZES["width"]
    [before], [after] = (design.model.decode(inputs) for design in (usual, shrunk))
    assert after.tokens == before.tokens
    assert after.probabilities == pytest.approx(before.probabilities, rel=0.02)


def bits_on_chip(**shape):
    model = random_model(**SIZES | {"max_length": 64} | shape)
    design = compile_model(outline(model, "dynamic"), 16, port=MemoryPort())
    return sum(memory.bits for memory in design.memories)


def test_nothing_on_chip_grows_with_the_vocabulary_or_the_layers():
    usual = bits_on_chip(layers=4)
    assert bits_on_chip(layers=4, vocabulary=7000) == bits_on_chip(layers=12) == usual
    assert bits_on_chip(layers=12, halted="reuse") == bits_on_chip(layers=4, halted="reuse")


@pytest.mark.parametrize("key_value_heads", [1, 3])
def test_the_room_for_attention_follows_the_model_and_not_the_context(key_value_heads):
    short, middle, long, longest = (
        bits_on_chip(encoder=False, key_value_heads=key_value_heads, max_length=length)
        for length in (8, 200, 2048, 32768)
    )
    assert middle - short <= 16 * SIZES["transition"] * 32
    assert longest < 1.01 * long < 1.02 * short  # The sums have a few bits more.


def test_one_image_serves_every_bus():
    _, design, _ = core("chat")
    for port in (MemoryPort(512, 32, 256, 1024), MemoryPort(ports=4)):
        other = compile_for(design.model, design.geometry, port=port)
        assert (flat_image(other) == flat_image(design)).all()


@pytest.mark.parametrize(
    ("kind", "lanes", "port", "cure"),
    [
        ("translator", 128, {"bus_bits": 32, "burst_beats": 16}, "fewer --lanes"),
        ("translator", 4, {"bus_bits": 48}, "power of two"),
        ("chat", 4096, {"bus_bits": 1024, "address_bits": 16}, "--address-bits"),
        ("chat", 16, {"ports": 3}, "--ports is 3"),
        ("chat", 16, {"ports": 8, "burst_beats": 4}, "--burst-beats is 4"),
        ("chat", 12, {}, "power of two"),
    ],
)
def test_what_cannot_be_built_is_refused(kind, lanes, port, cure):
    with pytest.raises(InputError, match=cure):
        compile_model(core(kind)[1].model, lanes, port=MemoryPort(**port))
