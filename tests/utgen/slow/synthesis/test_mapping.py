import json
import re
from pathlib import Path

import numpy as np
import pytest
from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen.synthesis import floorplan, routing, xilinx
from utgen.synthesis.breakdown import Breakdown
from utgen.synthesis.mapping import map_to_cells, run_yosys
from utgen.synthesis.simulation import netlist_verilog
from utgen.synthesis.targets import TARGETS
from utgen_golden.numbers import GATES
from utgen_hdl.compiler.ram_images import image_text
from utgen_hdl.export.netlist import Netlist
from utgen_hdl.export.verilog import convert
from utgen_hdl.rtl.compute.tables import ActivationTable
from utgen_hdl.rtl.memory.ram import Ram
from utgen_hdl.rtl.pipeline import register, tree
from utgen_tb.tools.simulator import simulate

DEPTH = 1400  # Two blocks of 1,024 words, and one of 512 for the rest.
OUTPUTS = {"banked": 36, "direct": 9, "whole": 25, "shared": 18, "square": 18, "wide": 29, "gated": 60}
OUTPUTS |= {"fetched": 8}


class Datapath(wiring.Component):
    """Registers around RAMs and multipliers, some of which a hard register can stand for."""

    def __init__(self):
        inputs = {"address": 11, "data": 36, "write": 4, "a": signed(9), "b": signed(16), "enable": 1}
        super().__init__({k: In(v) for k, v in inputs.items()} | {k: Out(v) for k, v in OUTPUTS.items()})

    def elaborate(self, platform):
        m = Module()

        def register(value, name, **options):
            m.d.sync += (signal := Signal(value.shape(), name=name, reset_less=True, **options)).eq(value)
            return signal

        m.submodules.store = store = Ram(36, DEPTH, granularity=9, image="store")
        m.submodules.lookup = table = Ram(9, 2048, writable=False, image="table")
        m.submodules.bytes = bytes_ = Ram(8, 2048, writable=False, image="bytes")
        held = Signal(signed(16))
        with m.If(self.enable):
            m.d.sync += held.eq(self.b)
        a, starts_high = register(self.a, "operand"), register(self.a, "starts_high", init=5)
        product = a * register(self.b[:9].as_signed(), "factor")
        m.d.comb += [
            store.read_address.eq(self.address),
            store.write_address.eq(self.address ^ 1),
            store.write_data.eq(self.data),
            store.write_enable.eq(self.write),
            table.read_address.eq(self.address),
            bytes_.read_address.eq(self.address),
            self.fetched.eq(register(bytes_.read_data, "fetched_byte")),
            self.banked.eq(register(store.read_data, "word")),
            self.direct.eq(table.read_data ^ register(table.read_data, "entry")),
            self.whole.eq(register(a * held, "product")),
            self.shared.eq(product ^ register(product, "last_product")),
            self.square.eq(register(starts_high * starts_high, "squared")),
            self.gated.eq(Mux(register(self.enable, "busy"), Cat(self.data, self.b, self.a), 0)),
            self.wide.eq(self.data[:20].as_signed() * a),
        ]
        return m


class GatedProducts(wiring.Component):
    x: In(signed(16))
    weights: In(data.ArrayLayout(signed(8), 2))
    y: Out(signed(25))

    def elaborate(self, platform):
        m = Module()
        m.submodules.gate = gate = ActivationTable(GATES["silu"], 16)
        factors = register(m, gate.y, "gated"), register(m, self.x, "plain")
        products = [register(m, a * b, "product") for a, b in zip(factors, self.weights, strict=True)]
        m.d.comb += [gate.x.eq(self.x), self.y.eq(tree(m, products, "sum"))]
        return m


@pytest.fixture(scope="module")
def rtl():
    random = np.random.default_rng(0)
    return {name: text.encode() for name, text in convert(Datapath(), "toy").items()} | {
        "toy_store.hex": image_text(random.integers(0, 1 << 36, DEPTH), 36),
        "toy_table.hex": image_text(random.integers(0, 1 << 9, 2048), 9),
        "toy_bytes.hex": image_text(random.integers(0, 1 << 8, 2048), 8),
    }


def synthesize(files, folder, target, **options):
    for name, text in files.items():
        (folder / name).write_bytes(text)
    return map_to_cells(folder, "toy", target, **options)


@pytest.fixture(scope="module")
def ecp5(rtl, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ecp5")
    return folder, synthesize(rtl, folder, "ecp5")


def trace(files):
    random = np.random.default_rng(1)
    addresses = random.integers(0, DEPTH // 2, 12) * 2
    limits = {"data": 1 << 36, "write": 16, "a": 1 << 9, "b": 1 << 16, "enable": 2}
    inputs = [
        {"address": random.choice(addresses) + random.integers(2), "rst": int(cycle % 50 == 20)}
        | {port: random.integers(limit) for port, limit in limits.items()}
        for cycle in range(200)
    ]
    job = {"inputs": inputs, "outputs": list(OUTPUTS)}
    bench = Path(__file__).with_name("trace_bench.py")
    return simulate(files, "toy", bench, simulator="icarus", job=job).check()[1:]


def test_hard_registers_are_used_where_they_can_be(ecp5):
    netlist = ecp5[1].netlist
    modes = {name: cell["parameters"]["REGMODE_B"] for name, cell in netlist.of_type("DP16KD").items()}
    assert sorted((name.split(".")[0], mode) for name, mode in modes.items()) == [
        ("bytes", "OUTREG"),
        ("lookup", "NOREG"),
        *[("store", "OUTREG")] * 3,
    ]
    registers = [
        tuple(f"REG_{register}_CLK" in cell["parameters"] for register in ("INPUTA", "OUTPUT"))
        for cell in netlist.of_type("MULT18X18D").values()
    ]
    assert sorted(registers) == [(False, False), (False, False), (False, True), (True, False), (True, True)]


def test_the_ecp5_netlist_does_what_the_rtl_does(rtl, ecp5):
    expected, netlist = trace(rtl), netlist_verilog(ecp5[0], "toy", "ecp5")
    assert "X" not in str(expected)
    assert trace(netlist) == expected
    assert trace(netlist | {"toy.v": netlist["toy.v"].replace('"OUTREG"', '"NOREG"')}) != expected


@pytest.mark.long
def test_a_clock_that_is_out_of_reach_is_given_up(ecp5, tmp_path, monkeypatch):
    monkeypatch.setattr(routing, "_MOST_RETRIES", 2)
    netlist, part = Netlist(ecp5[0] / "netlist.json", "toy"), routing.PARTS["LFE5U-45F"]
    options = ["--package", part.package, "--out-of-context"]
    timing = routing.place_and_route(netlist, tmp_path, options, 0, part, goal_mhz=900)
    assert 30 < timing.fmax_mhz < 900
    assert timing.seed == 0
    assert "tmgfail" not in (tmp_path / routing.LOG_FILE).read_text()


def test_the_exported_netlist_goes_whole_into_another_design(rtl, ecp5, tmp_path):
    """By the manual's recipe. A second synthesis would merge the copies of busy drivers again."""
    folder, netlist = ecp5[0], ecp5[1].netlist
    assert any("_COPY_" in name for name in netlist.cells)
    manual = (Path(__file__).parents[4] / "docs" / "synthesis.md").read_text()
    script = re.search(r"```yosys\n(.*?)```", manual, re.DOTALL)[1].replace("utgen_core", "toy")
    script = script.replace("g2p-synthesis/", f"{folder}/").replace("g2p-core/rtl/", f"{folder}/")
    ports = netlist.ports.items()
    declared = (f"{port['direction']} [{len(port['bits']) - 1}:0] {name}" for name, port in ports)
    joined = ", ".join(f".{name}({name})" for name, _ in ports)
    (tmp_path / "top.v").write_text(f"module top ({', '.join(declared)}); toy core ({joined}); endmodule")
    run_yosys(tmp_path, "Joining", script.splitlines())
    assert Netlist(tmp_path / "top.json", "top").census() == netlist.census()


def test_a_plain_netlist_is_not_rewritten(rtl, tmp_path):
    netlist = synthesize(rtl, tmp_path, "ecp5", plain=True).netlist
    assert not any("_COPY_" in name for name in netlist.cells)
    assert "OUTREG" not in str(netlist.of_type("DP16KD"))


def test_the_xilinx_netlist_does_what_the_rtl_does(rtl, tmp_path):
    mapping = synthesize(rtl, tmp_path, "xilinx")
    assert not mapping.warnings
    assert mapping.netlist.census()["DSP48E1"] == 4
    blocks = {name: cell for name, cell in mapping.netlist.cells.items() if cell["type"].startswith("RAMB")}
    modes = {(name.split(".")[0], int(cell["parameters"]["DOB_REG"], 2)) for name, cell in blocks.items()}
    assert modes == {("bytes", 1), ("lookup", 0), ("store", 0)}
    netlist = netlist_verilog(tmp_path, "toy", "xilinx")
    assert trace(netlist) == trace(rtl)
    for right, wrong in ((".DIPADIP(", ".DIPADIP(~"), ("_REG(1'h1)", "_REG(1'h0)")):
        assert trace(netlist | {"toy.v": netlist["toy.v"].replace(right, wrong)}) != trace(rtl)


def test_an_ultrascale_has_a_gate_and_a_tree_of_products_within_five_levels(tmp_path):
    """Yosys's own script leaves these DSPs' registers and adders unused, and the table deeper."""
    files = {name: text.encode() for name, text in convert(GatedProducts(), "toy").items()}
    netlist = synthesize(files, tmp_path, "ultrascale").netlist
    first, second = sorted(netlist.of_type("DSP48E2").values(), key=lambda dsp: dsp["parameters"]["PREG"])
    assert second["connections"]["PCIN"] == first["connections"]["PCOUT"]
    assert [int(dsp["parameters"]["MREG"], 2) for dsp in (first, second)] == [1, 1]
    assert "".join(reversed(second["connections"]["OPMODE"])) == "000010101"  # The product plus PCIN
    assert Breakdown(netlist, TARGETS["ultrascale"]).deepest_paths()[0].luts <= xilinx.MOST_LEVELS
    library = "delete =A:blackbox; read_verilog -lib +/xilinx/cells_sim.v +/xilinx/cells_xtra.v"
    log = run_yosys(tmp_path, "Reading", ["read_json netlist.json", library, "hierarchy -check -top toy"])
    assert "Resizing" not in log


def test_blocks_that_share_their_wires_are_placed_together(tmp_path):
    """Two chains of DSPs and flip-flops, whose cells come in a shuffled order."""
    random = np.random.default_rng(0)
    cells = {}
    for chain, link in random.permutation(list(np.ndindex(2, 15))).tolist():
        bit = 2 + 100 * chain + link
        cells[f"{chain} {link}"] = {
            "type": "TRELLIS_FF" if link % 2 else "MULT18X18D",
            "attributes": {},
            "port_directions": {"A": "input", "P": "output"},
            "connections": {"A": [bit], "P": [bit + 1]},
        }
    module = {"cells": cells, "ports": {}, "netnames": {}}
    (tmp_path / "chains.json").write_text(json.dumps({"modules": {"toy": module}}))
    netlist = Netlist(tmp_path / "chains.json", "toy")
    floorplan.fix_hard_blocks(netlist, "LFE5U-45F")
    bels = {name: cell["attributes"]["BEL"] for name, cell in netlist.of_type("MULT18X18D").items()}
    assert len(set(bels.values())) == 16
    for chain in range(2):
        places = np.array([re.findall(r"\d+", bels[f"{chain} {link}"])[:2] for link in range(0, 15, 2)], int)
        assert np.abs(np.diff(places, axis=0)).sum(axis=1).max() <= 6


def test_a_product_over_two_dsps_is_named(ecp5):
    (warning,) = ecp5[1].warnings
    assert warning.startswith("The product of 20 x 9 bits at toy.v:")


def test_a_large_memory_outside_block_ram_is_named(rtl, tmp_path):
    forced = rtl["toy_lookup.v"].replace(b'ramstyle = "no_rw_check"', b'rom_style = "logic"')
    warnings = synthesize(rtl | {"toy_lookup.v": forced}, tmp_path, "ecp5").warnings
    assert "The memory lookup, 2048 words of 9 bits, is in logic, not block RAM." in warnings


def test_the_generic_netlist_does_what_the_rtl_does(rtl, tmp_path):
    cells = synthesize(rtl, tmp_path, "generic").netlist.census()
    assert (cells["$mul"], cells["$mem_v2"]) == (4, 3)
    assert trace(netlist_verilog(tmp_path, "toy", "generic")) == trace(rtl)
