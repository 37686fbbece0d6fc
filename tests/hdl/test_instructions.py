"""The encoding and the listing."""

import re
from functools import cache

import pytest

from utgen_golden.ir.fused import Feed, Scalar
from utgen_golden.ir.operations import Function
from utgen_golden.ir.values import Keys
from utgen_golden.passes.pipeline import outline
from utgen_golden.reference.random_model import draw_model, draw_options, random_model
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.isa.addresses import Address, Counter, Port, Term, Walk
from utgen_hdl.isa.encoding import Encoding
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.instructions import Action, Condition, Control, Note, Packing, Scaling, Watch, Width, Work
from utgen_hdl.isa.listing import disassemble, listing
from utgen_hdl.memory_port import MemoryPort


@cache
def programs():
    models = [random_model(layers=5, kernels=(3, 3)), random_model()]
    models += [draw_model(seed, **draw_options(seed)) for seed in range(5)]
    outlines = [outline(model, numbers) for model in models for numbers in ("static", "dynamic")]
    designs = [compile_for(each, Geometry(2, 4)) for each in outlines]
    designs += [compile_for(outlines[3], Geometry(2, 4), port=MemoryPort(), slots=each) for each in (1, 2)]
    return [design.executable.instructions for design in designs]


def test_every_instruction_survives_its_encoding():
    for program in programs():
        encoding = Encoding(program)
        assert tuple(map(encoding.decode, encoding.words)) == program
        assert all(0 <= word < 1 << encoding.layout.size for word in encoding.words)


@pytest.mark.parametrize("kind", [Action, Condition, Feed, Function, Keys, Packing, Scalar, Scaling, Width])
def test_those_programs_use_every_code(kind):
    fields = (field for program in programs() for each in program for field in vars(each).values())
    assert {field for field in fields if isinstance(field, kind)} == set(kind)


def test_a_field_is_no_wider_than_the_program_needs():
    encoding = Encoding(programs()[0])
    for name, field in encoding.layout:
        assert any(word >> field.offset + field.width - 1 & 1 for word in encoding.words), name
    assert not encoding.has("swapped")


SCORES = Work(
    heads=4,
    rows=0,
    columns=16,
    keys=Keys.PREFIX,
    feed=Feed.KEYS,
    shares=True,
    watch=Watch.MAXIMUM,
    addresses={
        Port.MATRIX: Address(64, (Term(Counter.LAYER, 32),), Walk(2, 4, 1)),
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
        decode = Encoding(program).decode
        assert tuple(decode(int(word, 16)) for word in re.findall(r"(?m)^ *\d+  (\w+)$", words)) == program
        entries = re.split(r"(?m)^ {0,3}\d+ ", code)[1:]
        for entry, instruction in zip(entries, program, strict=True):
            assert all(line in entry for line in disassemble(instruction))
