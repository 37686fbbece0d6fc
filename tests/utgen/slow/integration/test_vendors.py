"""What a core holds for vendors' tools. None of those runs here, so these hold it to the documented forms."""

import re

import pytest

from utgen_tb.tools import toolchain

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


def test_the_script_for_vivado_gives_it_every_source_and_image(builtin, tmp_path):
    """Under plain Tcl, where Vivado's commands only tell their arguments."""
    (tmp_path / "fake.tcl").write_text(
        "proc unknown {args} {puts [join [concat {*}$args] |]}\n"
        "set argv [lassign $argv script]\nsource $script\n"
    )
    arguments = [builtin / "beta_vivado.tcl", "new ip", "xck26-sfvc784-2LV-c"]
    calls = toolchain.check(["tclsh", "fake.tcl", *arguments], tmp_path).splitlines()
    added = {call.rpartition("|")[2] for call in calls if call.startswith("add_files|")}
    assert added == {str(path) for path in (builtin / "rtl").iterdir() if path.suffix in (".v", ".hex")}
    assert "set_property|top|beta" in calls


@pytest.mark.parametrize(("options", "byte"), [([], "[15:8]"), (["-g2012", "-DPACKED_BYTE_RAMS"], "[1]")])
def test_byte_enables_work_in_vivados_form_and_in_quartuss(builtin, tmp_path, options, byte):
    iverilog, sources = toolchain.find("iverilog").path, ["-f", "beta.f", "testbench/beta_testbench.v"]
    toolchain.check([iverilog, *options, "-E", "-o", tmp_path / "text", *sources], builtin)
    rams = [each for each in (tmp_path / "text").read_text().split("endmodule") if "ram_words" in each]
    assert {each.count("always") for each in rams} == {1}
    assert f"if (write_enable[1]) ram_words[write_address]{byte} <= write_data[15:8];" in "".join(rams)

    toolchain.check([iverilog, *options, "-o", tmp_path / "run", *sources], builtin)
    assert "PASS: " in toolchain.check([toolchain.find("vvp").path, "-n", tmp_path / "run"], builtin / "rtl")


def test_every_ram_tells_quartus_that_a_read_during_a_write_does_not_matter(builtin, external):
    text = "".join(path.read_text() for core in (builtin, external) for path in core.glob("rtl/*.v"))
    rams = re.findall(r".* ram_words \[0:", text)
    assert rams
    assert all('ramstyle = "no_rw_check"' in declaration for declaration in rams)


def test_the_master_states_its_outstanding_and_its_longest_bursts(external):
    [told] = re.findall(
        r'PARAMETER = "(PROTOCOL AXI4,.*)".*\n.* m_axi_', (external / "rtl/delta.v").read_text()
    )
    assert dict(map(str.split, told.split(", "))) == {
        "PROTOCOL": "AXI4",
        "NUM_READ_OUTSTANDING": "16",
        "NUM_WRITE_OUTSTANDING": "16",
        "MAX_BURST_LENGTH": "32",
        "SUPPORTS_NARROW_BURST": "0",
    }


def after_one_edge_of_reset(core, folder, parameters, outputs):
    """Each output in binary. Every input but the clock and the reset is left floating."""
    shown = ", ".join(f"core.{name}" for name in outputs)
    (folder / "top.v").write_text(
        f"module top; reg clk = 0; delta {parameters} core (.clk(clk), .rst(1'b1));\n"
        f'initial begin #1 clk = 1; #1 $display("{" %b" * len(outputs)}", {shown}); end endmodule\n'
    )
    iverilog, vvp = (toolchain.find(name).path for name in ("iverilog", "vvp"))
    toolchain.check([iverilog, "-o", folder / "run", "-f", "delta.f", folder / "top.v"], core)
    return toolchain.check([vvp, "-n", folder / "run"], folder).split()


@pytest.mark.parametrize(
    ("parameters", "protection", "cache"),
    [("", "010", "0011"), ("#(.AXI_PROT(3'b001), .AXI_CACHE(4'b1111))", "001", "1111")],
)
def test_protection_and_caching_are_parameters(external, tmp_path, parameters, protection, cache):
    outputs = ["m_axi_awprot", "m_axi_arprot", "m_axi_awcache", "m_axi_arcache"]
    found = after_one_edge_of_reset(external, tmp_path, parameters, outputs)
    assert found == [protection, protection, cache, cache]


def test_every_valid_and_ready_is_low_in_reset(external, tmp_path):
    outputs = re.findall(r"output \w+ (\w+(?:valid|ready))", (external / "rtl/delta.v").read_text())
    assert after_one_edge_of_reset(external, tmp_path, "", outputs) == ["0"] * 12
