"""What a core holds for vendors' tools. None of those runs here, so these hold it to the documented forms."""

import re

import pytest

from utgen_support import toolchain

PORT = re.compile(r"((?:  \(\*.*\n)*)  (in|out)put \w+ (\[\d+:0\] )?(\w+)")


@pytest.fixture(scope="module")
def ports(loadable):
    return PORT.findall((loadable / "rtl/alpha.v").read_text())


def test_every_port_is_named_as_part_of_an_interface(ports):
    assert len(ports) == 31
    for attributes, _, _, name in ports:
        interface, _, role = name.rpartition("_")
        kind = {"s_axis": "axis", "m_axis": "axis", "s_axil": "aximm"}.get(interface)
        told = f"interface:{kind}:1.0 {interface} {role.upper()}" if kind else rf"signal:\w+:1.0 {name} \w+"
        assert re.search(f'X_INTERFACE_INFO = "xilinx.com:{told}"', attributes), name
    assert "ASSOCIATED_BUSIF s_axis:m_axis:s_axil, ASSOCIATED_RESET rst" in ports[0][0]


def test_the_constraints_cover_every_port(loadable, ports):
    constraints = (loadable / "alpha.sdc").read_text()
    assert "create_clock -name clk -period $period [get_ports clk]" in constraints
    for way in ("in", "out"):
        [named] = re.findall(rf"set_{way}put_delay -clock clk \$outside \[get_ports {{(.*)}}\]", constraints)
        expected = {name + "[*]" * bool(bits) for _, each, bits, name in ports if each == way} - {"clk"}
        assert set(named.split()) == expected


@pytest.mark.parametrize(("options", "byte"), [([], "[15:8]"), (["-g2012", "-DPACKED_BYTE_RAMS"], "[1]")])
def test_byte_enables_work_in_vivados_form_and_in_quartuss(builtin, tmp_path, options, byte):
    iverilog, sources = toolchain.find("iverilog").path, ["-f", "beta.f", "testbench/beta_testbench.v"]
    toolchain.check([iverilog, *options, "-E", "-o", tmp_path / "text", *sources], builtin)
    rams = [each for each in (tmp_path / "text").read_text().split("endmodule") if "ram_words" in each]
    assert {each.count("always") for each in rams} == {1}
    assert f"if (write_enable[1]) ram_words[write_address]{byte} <= write_data[15:8];" in "".join(rams)

    toolchain.check([iverilog, *options, "-o", tmp_path / "run", *sources], builtin)
    assert "PASS: " in toolchain.check([toolchain.find("vvp").path, "-n", tmp_path / "run"], builtin / "rtl")
