import random
import re
from functools import cache
from pathlib import Path

import pytest
from amaranth import Array, Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator

import utgen_hdl
from utgen_golden.model.settings import Settings
from utgen_golden.numbers import CERTAIN
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.random_model import random_model
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.export.files import rtl_files
from utgen_hdl.export.verilog import convert, export
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.instructions import Work
from utgen_hdl.rtl.memory.ram import Ram
from utgen_tb.core import check_core
from utgen_tb.signoff.translation import prove_translation
from utgen_tb.tools import toolchain
from utgen_tb.units.own import own_units


class Nest(wiring.Component):
    """A register and a RAM, around the given submodules."""

    def __init__(self, **children):
        self.children = children
        super().__init__({"address": In(4), "data": Out(4, init=3)})

    def elaborate(self, platform):
        m = Module()
        m.submodules.ram = ram = Ram(4, 16, writable=False, image="table")
        address = self.address
        for name, child in self.children.items():
            m.submodules[name] = child
            m.d.comb += child.address.eq(address)
            address = child.data
        m.d.comb += ram.read_address.eq(address)
        m.d.sync += self.data.eq(ram.read_data)
        return m


def test_each_module_has_a_plain_name_and_a_file_and_like_instances_share_one():
    verilog = export(Nest(outer=Nest(left_leaf=Nest(), right_leaf=Nest())), "core")
    assert set(verilog.files) == {"core.v", "core_outer.v", "core_outer_leaf.v", "core_ram.v"}
    for name, text in verilog.files.items():
        assert re.findall(r"^module (\w+)", text, re.MULTILINE) == [name.removesuffix(".v")]
    assert re.findall(r"core_outer_leaf .* (\w+) \(", verilog.files["core_outer.v"]) == [
        "left_leaf",
        "right_leaf",
    ]
    [ram] = verilog.rams
    assert (ram.form, len(ram.instances)) == ((16, 4, 0, "table", False, 0), 4)


def test_names_that_would_collide_are_numbered():
    files = convert(Nest(a=Nest(b=Nest(c=Nest())), a_b=Nest(d=Nest(), e=Nest())), "core")
    assert {"core_a_b.v", "core_a_b_2.v"} < set(files)


def test_initial_values_can_be_left_out():
    assert "reg [3:0] data = 4'h3\n" in convert(Nest(), "core")["core.v"]
    assert "reg [3:0] data\n" in convert(Nest(), "core", initial_values=False)["core.v"]


SHAPE = {"width": 4, "transition": 4, "vocabulary": 5, "max_length": 3, "max_steps": 2}
SHAPES = {
    "static": SHAPE | {"layers": 4},
    "dynamic": SHAPE | {"encoder": False, "tied": True, "activation": "silu", "positions": "rotary"},
}


@cache
def core(numbers):
    design = compile_for(quantize(random_model(**SHAPES[numbers]), [[1, 2]], numbers), Geometry(2, 4))
    return design, rtl_files(design, "core")


@pytest.fixture(params=SHAPES)
def numbers(request):
    return request.param


@pytest.fixture
def small_core(numbers):
    return {name: text.decode() for name, text in core(numbers)[1].items() if name.endswith(".v")}


def test_every_module_of_a_core_says_what_it_is(small_core):
    for name, text in small_core.items():
        header = re.match(
            r"// \w+\n//\n// \S.*\n(?://.*\n)+// Latency: .+\n// Source: (\S+), class (\w+)\.\n`timescale",
            text,
        )
        assert header, name
        assert f"class {header[2]}(" in (Path(utgen_hdl.__file__).parents[1] / header[1]).read_text()


def test_nothing_in_a_core_is_anonymous_or_written_twice(small_core):
    bodies = [re.sub(r"(?m)//.*|^module \w+", "", text) for text in small_core.values()]
    assert len(set(bodies)) == len(bodies)
    for body in bodies:
        assert not re.findall(r"\\\S*|\$(?!signed|readmemh)\w*|#\d+|\b_\w*", body)
        # What Amaranth calls a signal whose variable it cannot see, as when several are assigned in one line.
        assert not re.findall(r" (?:signal|like)(?:_\d+)?\b", body)


def test_every_port_has_its_name_from_a_signature(small_core, numbers):
    units = own_units(core(numbers)[0])
    for name in (
        "sequencer",
        "instruction_decoder",
        "vector_stage",
        "softmax_argmax_unit",
        "norm_unit",
        "datapath",
    ):
        [text] = (text for file, text in small_core.items() if file.endswith(f"_{name}.v"))
        members = units[name].signature.flatten(units[name])
        named = {"_".join(path) for path, _, value in members if isinstance(Value.cast(value), Signal)}
        assert (
            set(re.findall(r"(?m)^  (?:input|output) .*?(\w+)(?: = \S+)?,?$", text)) - {"clk", "rst"} == named
        )


def test_a_waveform_can_be_read_beside_the_listing(tmp_path):
    (design, files), waves = core("static"), tmp_path / "run.vcd"
    options = {"scenarios": ["replies"], "settings": Settings(1, threshold=CERTAIN), "simulator": "icarus"}
    check_core(files, "core", design, [[1, 2]], waves=waves, **options).simulation.check()
    text = waves.read_text()

    def values(signal):
        [code] = re.findall(rf"\$var \w+ \d+ (\S+) trace_{signal} ", text)
        return {int(bits, 2) for bits in re.findall(rf"(?m)^b?([01]+) ?{re.escape(code)}$", text)}

    instructions = design.executable.instructions
    work = {address for address, each in enumerate(instructions) if isinstance(each, Work)}
    assert len(values("instruction") & work) > len(work) / 2
    assert all({0, 1} <= values(signal) for signal in ("side", "step", "layer", "position"))


PAIR = data.StructLayout({"low": signed(3), "high": 5})


class Awkward(wiring.Component):
    """Expressions whose meaning Verilog changes if they are folded together or declared signed."""

    a: In(signed(4))
    b: In(signed(4))
    pair: In(PAIR)
    final: Out(64)

    def elaborate(self, platform):
        m = Module()
        a, b, pair, held = self.a, self.b, self.pair, Signal(PAIR)
        total = Signal(5)
        m.d.comb += total.eq(a.as_unsigned() + b.as_unsigned())
        with m.If(~(a == b) & (pair.low < a)):
            m.d.sync += held.high.eq(held.high + ~a[0])
        with m.Elif(~pair.high[:2] == 1):
            m.d.sync += held.low.eq(Array([a, b, pair.low, 1])[pair.high[3:]])
        m.d.comb += self.final.eq(
            Cat(
                a.as_unsigned() < b.as_unsigned(),
                a.as_unsigned() * b.as_unsigned(),
                Mux(a[0] & ~b[0], a + b, ~pair.low),
                (a ^ b) + ~pair.low,
                (a >> pair.high[:2]) | (pair.high & b),
                pair.high.bit_select(b[:2], 2) ^ a[-1].replicate(5),
                Mux((a - b).any(), total, -pair.low),
                held,
            )
        )
        return m


def test_the_verilog_does_what_amaranth_simulates(tmp_path):
    draw = random.Random(0)
    inputs = [(draw.randrange(16), draw.randrange(16), draw.randrange(256)) for _ in range(400)]
    unit, expected = Awkward(), []

    async def bench(context):
        for values in inputs:
            for port, value in zip((unit.a, unit.b, unit.pair.as_value()), values, strict=True):
                context.set(port, value)
            await context.tick()
            expected.append(context.get(unit.final))

    simulator = Simulator(unit)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()

    steps = (
        f'a = {a}; b = {b}; pair = {pair}; #1 clk = 1; #1 clk = 0; $display("%0d", y);'
        for a, b, pair in inputs
    )
    (tmp_path / "bench.v").write_text(
        convert(Awkward(), "unit")["unit.v"]
        + "module bench; reg clk = 0; reg [3:0] a, b; reg [7:0] pair; wire [63:0] y;"
        + f"unit unit(clk, 1'b0, a, b, pair, y); initial begin {''.join(steps)} end endmodule"
    )
    toolchain.check([toolchain.find("iverilog").path, "-g2012", "bench.v"], tmp_path)
    assert (
        list(map(int, toolchain.check([toolchain.find("vvp").path, "a.out"], tmp_path).split())) == expected
    )


def unproved(verilog, right="", wrong=""):
    files = {name: text.replace(right, wrong).encode() for name, text in verilog.files.items()}
    return set(prove_translation(files, verilog.rtlil).failures)


def test_the_verilog_is_proved_equal_to_its_rtlil():
    assert not unproved(export(Awkward(), "unit"))
    assert not unproved(export(Nest(leaf=Nest()), "core", initial_values=False))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("wire [3:0]", "wire signed [3:0]"), ("$signed(a) + ", "a + "), ("posedge", "negedge")],
)
def test_a_wrong_rewriting_of_logic_is_not_proved(right, wrong):
    assert unproved(export(Awkward(), "unit"), right, wrong) == {"unit"}


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("data = 4'h3", "data = 4'h2"), (".address(address)", ".address(data)"), (" leaf (", " other (")],
)
def test_a_wrong_initial_value_or_instance_is_not_proved(right, wrong):
    assert "core" in unproved(export(Nest(leaf=Nest()), "core"), right, wrong)
