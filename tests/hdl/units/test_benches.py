"""Each of the engine's units under both simulators, from unknown power-up values."""

import importlib
import pkgutil
from functools import cache

import pytest
from amaranth.lib import wiring

from utgen_hdl.rtl import compute, control, memory, sampling
from utgen_hdl.rtl.memory.ram import Macro, Ram
from utgen_tb.tools.simulator import SIMULATORS
from utgen_tb.units.registry import BENCHES, Case, build_units, check_units, registry_files

SHAPE = {
    "width": 12,
    "heads": 2,
    "transition": 9,
    "vocabulary": 11,
    "max_length": 9,
    "max_steps": 4,
    "end": 3,
}
TINY = SHAPE | {"width": 4, "heads": 1, "transition": 3, "vocabulary": 4, "max_length": 4, "end": None}
LLAMA = {
    "norm": "rms",
    "norm_place": "pre",
    "positions": "rotary",
    "activation": "silu",
    "gated": True,
    "tied": True,
    "head_norm": True,
}
CASES = {
    # Nothing fills its last group or word, and a convolution reads either way.
    "padded": Case(SHAPE | {"source_length": 5, "encoder_steps": 2, "kernels": (2, 1)}, rows=4, columns=8),
    "one_row": Case(
        TINY | {"norm": "rms", "norm_place": "pre", "remainder_at_cap": False},
        rows=1,
        columns=3,
        host_encoder=True,
    ),
    # Its layers are a loop, and its heads share K and V in pairs.
    "dynamic": Case(
        SHAPE
        | LLAMA
        | {"encoder": False, "layers": 4, "width": 8, "heads": 4, "key_value_heads": 2, "head_size": 4}
        | {"halting_rule": "survival", "mix": "last", "end": (3, 9)},
        rows=2,
        columns=6,
        numbers="dynamic",
    ),
}
# What the cases above leave out, with the benches that it makes a difference to.
VARIANTS = {
    "a_hosts_exponents_and_a_bias_by_distance": (
        Case(TINY | {"heads": 2, "key_value_heads": 1, "positions": "relative"}, 2, 2, True, "dynamic"),
        ["activation_store", "instruction_decoder", "norm_unit", "receiver"],
    ),
    "rotation_with_one_row": (Case(TINY | LLAMA, rows=1, columns=2), ["instruction_decoder"]),
}


@cache
def files(case):
    return registry_files(CASES[case], BENCHES)


@pytest.mark.parametrize("simulator", SIMULATORS)
@pytest.mark.parametrize("case", CASES)
def test_every_unit(case, simulator):
    simulation = check_units(files(case), CASES[case], BENCHES, simulator)
    simulation.check()
    assert simulation.tests > len(BENCHES)


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants(variant):
    case, benches = VARIANTS[variant]
    check_units(registry_files(case, benches), case, benches, "icarus").check()


def test_every_unit_has_a_bench():
    components = {
        each
        for package in (control, compute, sampling, memory)
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
        for each in vars(importlib.import_module(module.name)).values()
        if isinstance(each, type) and issubclass(each, wiring.Component)
    }
    units = build_units(CASES["one_row"].design())
    # These only wire units together, and the whole core's benches cover them.
    wired = {"Controller", "Intake", "Datapath", "Statistics", "Selector", "Shaper", "Speculator"}
    wired |= {"AttentionEngine", "ByteDecoder", "OnChipWeights", "StreamedWeights", "ResidentWeights"}
    wired |= {"KeyValueBuffer", "WeightDecoder", "WeightSource"}  # These are only their kind's ports.
    wired |= {"Histogram"}  # The sifter's bench drives it.
    components = {component for component in components if component.__name__ not in wired}
    assert components - {Ram, Macro} <= {type(units[name]) for names in BENCHES.values() for name in names}


def test_a_bench_fails_on_a_wrong_operator():
    faults = {
        "matrix_engine": (" * ", " + "),
        "exponent_unit": (" | ", " ^ "),
        "peak_unit": (" - ", " + "),
        "row_picker": (" >> ", " << "),
        "weight_decoder": (" + ", " - "),
        "coalescer": (" + ", " - "),
        "fifo": (" + ", " - "),
        "fifo_pointers": (" - ", " + "),
        "unpacker": (" + ", " - "),
        "resolver": (" * ", " + "),
        "striper": (" - ", " + "),
        "diverter": (" + ", " - "),
        "sifter": (" + ", " - "),
        "penalty_unit": (" - ", " + "),
        "keeper": (" + ", " - "),
        "ledger": (" + ", " - "),
        "matcher": (" == ", " != "),
        "sum_store": (" == ", " != "),
        "spooler": (" + ", " - "),
    }
    broken = dict(files("padded"))
    for unit, (right, wrong) in faults.items():
        name = f"units_{unit}_unit.v"
        broken[name] = broken[name].replace(right, wrong)
    [histogram] = (name for name in broken if name.endswith("_histogram.v"))
    broken[histogram] = broken[histogram].replace(" - ", " + ")
    simulation = check_units(broken, CASES["padded"], faults, "icarus")
    assert simulation.tests == len(simulation.failures) == 23
