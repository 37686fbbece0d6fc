import re

import pytest
from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.export.verilog import convert
from utgen_hdl.memory.ram import Ram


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


def test_each_module_has_a_plain_name_and_a_file():
    files = convert(Nest(outer=Nest(inner=Nest())), "core")
    paths = ["core", "core_outer", "core_outer_inner"]
    assert set(files) == {f"{path}{leaf}.v" for path in paths for leaf in ("", "_ram")}
    for name, text in files.items():
        assert re.findall(r"^module (\w+)", text, re.MULTILINE) == [name.removesuffix(".v")]
    assert "\n  core_outer_inner inner (" in files["core_outer.v"]
    assert ".py" not in "".join(files.values())


def test_names_that_would_collide_are_refused():
    with pytest.raises(ValueError, match="same name"):
        convert(Nest(a=Nest(b=Nest()), a_b=Nest()), "core")


def test_initial_values_can_be_left_out():
    assert "data = 4'h3;" in convert(Nest(), "core")["core.v"]
    assert "reg [3:0] data;" in convert(Nest(), "core", initial_values=False)["core.v"]
