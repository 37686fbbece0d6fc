"""The encoding and the listing."""

import re
from functools import cache

import pytest
from amaranth import Fragment, Module, Signal

from utgen_golden.ir.values import Constant
from utgen_golden.passes.followers import with_followers
from utgen_golden.passes.pipeline import outline
from utgen_golden.reference.random_model import draw_model, random_model
from utgen_golden.support.errors import InputError
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.isa.addresses import Address, Counter, Port, Strides, Term
from utgen_hdl.isa.codes import (
    Action,
    Condition,
    Feed,
    Function,
    Keys,
    Packing,
    Scalar,
    Scaling,
    Watch,
    Width,
)
from utgen_hdl.isa.encoding import CONTROL, WORD_BITS, WORK, assemble, decode, fields
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.instructions import Control, Note, Work
from utgen_hdl.isa.listing import disassemble, listing
from utgen_hdl.memory_port import MemoryPort
from utgen_hdl.rtl.program.rom import ProgramRom


@cache
def programs():
    models = [random_model(layers=5, kernels=(3, 3)), random_model()]
    models += [draw_model(seed) for seed in range(5)]
    outlines = [outline(model, numbers) for model in models for numbers in ("static", "dynamic")]
    outlines.append(outline(random_model(encoder=False, sliding_window=3), "static"))
    designs = [compile_for(each, Geometry(2, 4)) for each in outlines]
    for vocabulary in (8, 4096):  # Only the small head is read at every step.
        looped = outline(random_model(encoder=False, vocabulary=vocabulary))
        drafting = with_followers(looped, Constant((vocabulary, 1), list))
        designs.append(compile_for(drafting, Geometry(2, 4), port=MemoryPort(32), slots=2))
    designs += [compile_for(outlines[3], Geometry(2, 4), port=MemoryPort(), slots=each) for each in (1, 2)]
    large = outline(random_model(encoder=False, key_value_heads=1, vocabulary=4096), "static")
    designs.append(compile_for(large, Geometry(2, 4), port=MemoryPort()))
    return [design.executable.instructions for design in designs]


def test_every_instruction_survives_its_encoding():
    for program in programs():
        words = assemble(program)
        assert decode(words) == program
        assert all(0 <= word < 1 << WORD_BITS for word in words)
        assert all(decode(assemble([instruction])) == (instruction,) for instruction in program)


def test_a_number_that_does_not_fit_its_field_is_refused():
    with pytest.raises(InputError, match="tap would be -1025, and its field holds -1024 to 1023"):
        assemble([Work(tap=-1025)])


@pytest.mark.parametrize("kind", [Action, Condition, Feed, Function, Keys, Packing, Scalar, Scaling, Width])
def test_those_programs_use_every_code(kind):
    fields = (field for program in programs() for each in program for field in vars(each).values())
    assert {field for field in fields if isinstance(field, kind)} == set(kind)


def test_a_field_of_the_rom_is_no_wider_than_the_program_needs():
    rom, m = ProgramRom(programs()[0]), Module()
    port = rom.read_port(m, "{}", Signal(16))
    for name in {*CONTROL.members, *WORK.members} - {"tap"}:
        greatest = max(fields(instruction).get(name, 0) for instruction in programs()[0])
        assert len(port[name]) == max(int(greatest).bit_length(), 1), name
    Fragment.get(m, platform=None)
    assert not rom.has("swapped")


SCORES = Work(
    heads=4,
    rows=0,
    columns=16,
    keys=Keys.PREFIX,
    feed=Feed.KEYS,
    shares=True,
    watch=Watch.MAXIMUM,
    addresses={
        Port.MATRIX: Address(64, (Term(Counter.LAYER, 32),), Strides(2, 4, 1)),
        Port.BIAS: Address(7, (Term(Counter.GROUP, -1),)),
    },
    delay=9,
    note=Note(("first.scores", "second.scores", "last.scores")),
)
TAP = Work(
    rows=8,
    feed=Feed.VECTOR,
    tap=-2,
    scaling=Scaling.TABLE,
    function=Function.RELU,
    addresses={Port.SOURCE: Address(3, (Term(Counter.POSITION, 2, ring=4, tap=-2),))},
)
PROGRAM = [
    Control(Action.START, Condition.REQUESTED, expected=False),
    SCORES,
    TAP,
    Control(Action.NEXT_LAYER, Condition.MORE_LAYERS, target=1, last_layer=2, delay=1),
    Control(target=0),
]


def test_a_listing_reads_as_the_program():
    _, code, _ = listing(PROGRAM).split("\n\n")
    assert [" ".join(line.split()) for line in code.splitlines()] == [
        "0 start; wait while not requested",
        "1 9 keys 4xprefixx16 shared +bias !maximum ; first.scores to last.scores",
        "matrix[64+layer*32 /2,4,1] bias[7-group*1]",
        "2 vector 1x8 tap-2 *scale relu",
        "source[3+(position-2)%4*2]",
        "3 1 next_layer; go to 1 if more_layers (of 3)",
        "4 go to 0",
    ]


def test_a_listing_has_every_instruction_and_its_word():
    for program in programs()[:4]:
        _, code, words = listing(program).split("\n\n")
        dumped = " ".join(re.findall(r"(?m)^ *m?\d+  (.+)$", words)).split()
        assert decode(int(word, 16) for word in dumped) == program
        entries = re.split(r"(?m)^ {0,3}\d+ ", code)[1:]
        for entry, instruction in zip(entries, program, strict=True):
            assert all(line in entry for line in disassemble(instruction))
