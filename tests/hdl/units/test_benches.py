"""Each of the engine's units under both simulators, from unknown power-up values."""

from functools import cache
from pathlib import Path

import pytest

import utgen_hdl
from utgen_tb.simulator import SIMULATORS
from utgen_tb.units.rack import BENCHES, Case, check_units, rack_files

SHAPE = {
    "width": 12,
    "heads": 2,
    "transition": 9,
    "vocabulary": 11,
    "max_length": 9,
    "max_steps": 4,
    "end": 3,
}
CASES = {
    # Nothing fills its last group or word, and a convolution reads either way.
    "padded": Case(SHAPE | {"source_length": 5, "encoder_steps": 2, "kernels": (2, 1)}, rows=4, columns=8),
    "one_row": Case(
        SHAPE
        | {"width": 4, "heads": 1, "transition": 3, "vocabulary": 4, "max_length": 4, "end": None}
        | {"norm": "rms", "norm_place": "pre", "remainder_at_cap": False},
        rows=1,
        columns=3,
        host_encoder=True,
    ),
}


@cache
def files(case):
    return rack_files(CASES[case], BENCHES)


@pytest.mark.parametrize("simulator", SIMULATORS)
@pytest.mark.parametrize("case", CASES)
def test_every_unit(case, simulator):
    simulation = check_units(files(case), CASES[case], BENCHES, simulator)
    simulation.check()
    assert simulation.tests > len(BENCHES)


def test_every_unit_has_a_bench():
    root = Path(utgen_hdl.__file__).parent
    modules = {path.stem for part in ("control", "datapath", "memory") for path in root.glob(f"{part}/*.py")}
    assert modules - {"__init__", "layouts", "ram"} == set(BENCHES)


def test_a_bench_fails_on_a_wrong_operator():
    case, benches = CASES["padded"], ["matrix_engine"]
    broken = {name: text.replace(" * ", " + ") for name, text in rack_files(case, benches).items()}
    simulation = check_units(broken, case, benches, "icarus")
    assert simulation.tests == len(simulation.failures) == 2
