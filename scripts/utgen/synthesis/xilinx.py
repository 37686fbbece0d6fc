"""What utgen does beyond `synth_xilinx`, most of which a vendor's tool would do by itself."""

from collections.abc import Iterator
from pathlib import Path

from utgen.synthesis.targets import TARGETS
from utgen_hdl.export.netlist import Bit, Cell, Netlist, pins

MOST_LEVELS = 5

# Before flattening. Mapped with the rest, a table takes twice the LUTs, and many more levels.
_TABLES = "w:program_* w:entry %u"
WHOLE_TABLES = (
    f"memory_collect {_TABLES} %m; memory_map {_TABLES} %m; techmap {_TABLES} %cie*",
    f"abc -lut 6:8 -script +strash;if;mfs2 {_TABLES} %cie*",
)

# Yosys prices a LUT by its inputs and takes a wire for 0.3 ns, and so makes chains of ten small ones.
# Here the widths of 7 and 8 are two and four LUTs, and a level outweighs any carry chain. A path through one
# gets a level less, since ABC does not count an inverter before it.
_LEVEL = 10_000
_LIBRARY_FILE = "luts.lib"
_LIBRARY = "".join(f"{width} {1 << max(width - 6, 0)} {_LEVEL + width}\n" for width in range(1, 9))
_SHALLOW_LOGIC = (
    f'scratchpad -set abc9.script "+read_lut {_LIBRARY_FILE}; &scorr; &sweep; &dc2; &dch -f -r; '
    f'&if -D {MOST_LEVELS * (_LEVEL + 10)} -v"'
)

_FLIP_FLOP = "FDRE"


def commands(folder: Path, top: str, target: str) -> Iterator[str]:
    """From a flat design to cells. Only for the 7 series does Yosys use a DSP's registers and its adder."""
    synthesize, for_series_7 = (TARGETS[name].script.format(top=top) for name in (target, "xilinx"))
    (folder / _LIBRARY_FILE).write_text(_LIBRARY)
    yield f"{for_series_7} -run :coarse"
    yield f"{synthesize} -run coarse:fine"
    yield "opt_lut_ins -tech xilinx; techmap -map +/xilinx/lut_map.v -D LUT_WIDTH=6"  # The tables stay whole.
    yield _SHALLOW_LOGIC
    yield f"{synthesize} -run fine:"


def retarget_dsps(netlist: Netlist) -> None:
    """A DSP48E2 does all that a DSP48E1 does. Its pre-adder is wider, and its adder has a fourth input."""
    for cell in netlist.of_type("DSP48E1").values():
        parameters, connections = cell["parameters"], cell["connections"]
        cell["type"] = "DSP48E2"
        parameters["AMULTSEL"] = "AD" if parameters.pop("USE_DPORT", "FALSE") == "TRUE" else "A"
        connections["OPMODE"] += ["0", "0"]
        if "D" in connections:
            connections["D"] += 2 * connections["D"][-1:]


def pack_output_registers(netlist: Netlist) -> None:
    """Where nothing but plain flip-flops reads a block RAM, its own output registers take their place."""
    readers = netlist.readers()
    absorbed: dict[Bit, Bit] = {}
    for block in netlist.cells.values():
        if not block["type"].startswith(("RAMB", "URAM")):
            continue
        outputs = [bit for _, bit in pins(block, "output")]
        sinks = [sink for bit in outputs for sink in readers[bit]]
        flip_flops = [cell for cell, port in sinks if cell and port == "D" and _is_plain(cell)]
        if len(flip_flops) == len(sinks):
            absorbed |= {cell["connections"]["Q"][0]: cell["connections"]["D"][0] for cell in flip_flops}
            _turn_on_output_registers(block)
    for name, cell in netlist.of_type(_FLIP_FLOP).items():
        if cell["connections"]["Q"][0] in absorbed:
            del netlist.cells[name]
    netlist.replace_bits(absorbed)


def _is_plain(cell: Cell) -> bool:
    connections = cell["connections"]
    return (
        cell["type"] == _FLIP_FLOP
        and (connections["CE"], connections["R"]) == (["1"], ["0"])
        and cell["parameters"]["INIT"] != "1"
    )


def _turn_on_output_registers(block: Cell) -> None:
    if block["type"].startswith("URAM"):
        block["parameters"] |= {"OREG_A": "TRUE", "OREG_B": "TRUE"}
    else:
        block["parameters"] |= {"DOA_REG": "1", "DOB_REG": "1"}
        block["connections"] |= {"REGCEAREGCE": ["1"], "REGCEB": ["1"]}
