"""The tables in docs/instructions.md are those of the instruction set."""

import re
from pathlib import Path

import pytest

from utgen_golden.numbers import STATIC
from utgen_hdl.isa import effects, encoding
from utgen_hdl.isa.addresses import MEMORIES, Counter, Port
from utgen_hdl.isa.codes import Action, Condition, Scalar, Watch
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.timing import ADMISSION_CYCLES, CONTROL_CYCLES, Timing

PAGE = (Path(__file__).parents[2] / "docs" / "instructions.md").read_text()
TIMING = Timing.of(Geometry(4, 4), STATIC, slots=1, vocabulary=256, centred=False, survival=False)


def rows(heading):
    """The cells of each row under that heading that begins with a name."""
    section = PAGE.split(f"# {heading}\n")[1].split("\n#")[0]
    return [[cell.strip(" `") for cell in row.split("|")] for row in re.findall(r"(?m)^\| (`.*)\|$", section)]


@pytest.mark.parametrize("word", ["Control", "Work", "Address", "Strides", "Term"])
def test_each_word_has_its_fields_widths_and_codes(word):
    layout = getattr(encoding, word.upper())
    assert layout.size <= encoding.WORD_BITS
    assert [row[:2] for row in rows(word)] == [[name, str(field.width)] for name, field in layout]
    for name, _, meaning in rows(word):
        if len(listed := meaning.split("`, `")) > 1:
            codes = Counter if name == "counter" else layout[name].shape
            assert listed == [code.name.lower() for code in codes]


@pytest.mark.parametrize(
    ("heading", "codes", "reads"),
    [
        ("Scalars", Scalar, effects.SCALAR_READS),
        ("Watches", Watch, effects.WATCH_READS),
        ("Actions", Action, effects.ACTION_READS),
        ("Conditions", Condition, effects.CONDITION_READS),
    ],
)
def test_each_code_has_its_number_and_what_it_reads(heading, codes, reads):
    said = {code: ", ".join(read) if isinstance(read, tuple) else read for code, read in reads.items()}
    expected = [[code.name.lower(), str(code.value), said.get(code, "")] for code in codes]
    assert [row[:3] for row in rows(heading)] == expected


def test_each_watch_has_what_it_writes():
    assert [row[3] for row in rows("Watches")] == [
        ", ".join(effects.findings(TIMING)[unit]) for unit in Watch
    ]


def test_each_port_has_its_memory():
    assert [row[:3] for row in rows("Ports")] == [
        [port, str(code), MEMORIES[port]] for code, port in enumerate(Port)
    ]


def test_each_latency_is_right():
    latencies = {name: str(cycles) for name, cycles in vars(TIMING).items() if name != "overheads"}
    assert {row[0]: row[2] for row in rows("Latencies")} == latencies
    assert f"Control takes {CONTROL_CYCLES} cycles, and `admit` {ADMISSION_CYCLES} more" in PAGE
