"""Cores whose RAMs are macros. Icarus runs them, so that a word which was never read shows as X."""

import re

import pytest

from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.random_model import random_model
from utgen_hdl.compiler.pipeline import compile_model
from utgen_hdl.export.files import DEFAULT_NAME, core_rtl
from utgen_hdl.memory_port import MemoryPort
from utgen_tb.core import check_core

SHAPE = {"width": 4, "heads": 2, "transition": 6, "vocabulary": 5, "max_length": 2, "max_steps": 2}
INPUTS = [[1, 3]]


def build(numbers="static", weight_bits=8, port=None, **options):
    integer = quantize(random_model(**SHAPE | options), INPUTS, numbers, weight_bits=weight_bits)
    design = compile_model(integer, 4, port=port)
    return design, core_rtl(design, asic=True)


def failures(design, files):
    """Here a write spoils what a macro with one port shows, as the datasheet allows."""
    read = b"read_data <= ram_words[address];"
    spoiled = read + b" else if (|write_enable) read_data <= 'bx;"
    files = {name: text.replace(read, spoiled) for name, text in files.items()}
    assert any(spoiled in text for text in files.values())
    checked = check_core(
        files, DEFAULT_NAME, design, INPUTS, scenarios=["replies"], builtin=False, simulator="icarus"
    )
    return checked.simulation.failures


@pytest.fixture(scope="module")
def plain():
    return build()


def test_an_asic_decodes(plain):
    assert not failures(plain[0], plain[1].files)


@pytest.mark.parametrize("port", [None, MemoryPort(32)], ids=["on chip", "external"])
def test_every_kind_of_word_is_read_when_it_is_wanted(port):
    shape = {"encoder": False, "tied": True, "gated": True, "key_value_heads": 1}
    design, rtl = build("dynamic", 4, port, **shape, start=None, max_length=4 if port else 3)
    assert not port or any(work.passes_operand for work in design.executable.work)
    assert not failures(design, rtl.files)


def test_a_read_that_is_left_out_is_noticed(plain):
    design, rtl = plain
    file = f"{DEFAULT_NAME}_engine_datapath.v"
    broken, count = re.subn(rb"\.residual_wanted\(\w+\)", b".residual_wanted(1'b0)", rtl.files[file])
    assert count == 1
    assert failures(design, rtl.files | {file: broken})


def test_nothing_has_an_initial_value(plain):
    code = re.sub(rb"//.*", b"", b"".join(plain[1].files.values()))
    assert all(name.endswith(".v") for name in plain[1].files)
    assert not re.search(rb"\binitial\b|\breg\b[^;,]*=", code)


def test_two_ports_are_only_where_reads_meet_writes(plain):
    ports = {path.split(".")[-2]: ram.form.macro_ports for ram in plain[1].rams for path in ram.instances}
    single = {"weights_ram", "scales_ram", "biases_ram", "constants_ram", "symbols", "records"}
    double = {"tiles", "words", "source_vectors", "residual_vectors"}
    assert ports.items() >= (dict.fromkeys(single, 1) | dict.fromkeys(double, 2)).items()
