"""Cores whose external memory is LiteDRAM's own controller. They need the `soc` extra."""

from dataclasses import replace
from functools import cache, partial

import pytest

import utgen
from utgen.benchmarks.workloads import STREAMING_BENCHMARKS, Benchmark
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.random_model import random_inputs, random_model
from utgen_golden.support.errors import InputError
from utgen_hdl.compiler.pipeline import compile_model
from utgen_hdl.export.files import DEFAULT_NAME, rtl_files
from utgen_hdl.memory_port import PAGE_BYTES, MemoryPort
from utgen_tb.core import check_core
from utgen_tb.dram.litedram import BYTES, Dram

# Its image fills a row of every bank, and goes on in the next.
SHAPE = {"width": 32, "heads": 2, "transition": 48, "vocabulary": 200, "max_length": 5, "max_steps": 2}


@cache
def core():
    model = random_model(1, **SHAPE)
    inputs = random_inputs(model, 2)
    return compile_model(quantize(model, inputs, "dynamic"), 16, port=MemoryPort(buffer=2048)), inputs


def test_every_tensor_is_exact_and_an_abort_or_a_wrong_image_leaves_nothing_behind():
    design, inputs = core()
    assert design.window.image_bytes > 8 * 2048
    scenarios = ["replies", "resets", "aborts", "wrong_images"]
    checked = check_core(
        rtl_files(design),
        DEFAULT_NAME,
        design,
        inputs,
        scenarios=scenarios,
        memory=Dram(base=BYTES - design.window.bytes),
        random_state=True,
    )
    checked.simulation.check()
    assert checked.simulation.tests == len(scenarios)
    assert [each.tokens for each in checked.replies] == [each.tokens for each in design.model.decode(inputs)]


def test_the_benchmark_counts_the_cycles_of_the_real_controller(monkeypatch):
    """Its matrices are long enough to meet refreshes and changes of row, which the ideal memory lacks."""
    model = partial(random_model, **SHAPE | {"encoder": False, "width": 64, "transition": 1024})
    small = Benchmark(model, lanes=32, tokens=2, choices={"numbers": "dynamic", "memory": "external"})
    monkeypatch.setitem(STREAMING_BENCHMARKS, "chat", small)
    real, ideal = utgen.bench("chat-dram").studies["chat-dram"]
    assert 0.8 * ideal["bus_use"] < real["bus_use"] < min(ideal["bus_use"], 0.89)
    with pytest.raises(InputError, match="cannot be predicted"):
        utgen.bench("chat-dram", simulate=False)


def test_a_core_that_does_not_suit_the_board_is_refused():
    window = core()[0].window
    with pytest.raises(InputError, match="bus-bits"):
        Dram().verilog(replace(window, port=MemoryPort(64)))
    with pytest.raises(InputError, match="lower base"):
        Dram(base=BYTES - window.bytes + PAGE_BYTES).verilog(window)
