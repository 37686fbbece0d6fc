"""Moves flip-flops into the registers of the ECP5's block RAMs and DSPs, which Yosys leaves unused.

A block RAM's output and a multiplier each take most of a cycle without them. No signal changes its timing: a
flip-flop goes only where the hard register does the same thing. A core has one clock.
"""

import re
from collections import defaultdict

from utgen_hdl.export.netlist import Bit, Cell, Netlist, pins

# Before the pass, registers that feed a multiplier give up their resets and enables to logic before them,
# since the multipliers of a tile must share those signals. Then every plain register becomes single bits.
PREPARE = "opt_clean; dffunmap t:MULT18X18D %ci2 t:$*dff* %i; simplemap t:$dff"

_FLIP_FLOP = "$_DFF_P_"


def pack_hard_registers(netlist: Netlist) -> None:
    packer = _Packer(netlist)
    memories = defaultdict(list)
    for name, cell in netlist.of_type("DP16KD").items():
        memories[re.sub(r"(\.main|\.rest)?\.\d+\.\d+$", "", name)].append(cell)
    for blocks in memories.values():
        packer.pack_memory(blocks)
    multipliers = netlist.of_type("MULT18X18D").values()
    for multiplier in multipliers:
        packer.pack_product(multiplier)
    for multiplier in multipliers:
        packer.pack_operands(multiplier)


def _chooses_among(multiplexer: Cell, bits: set[Bit]) -> bool:
    data = {bit for port, bit in pins(multiplexer, "input") if port != "S" and bit != "x"}
    return bool(data) and data <= bits


class _Packer:
    def __init__(self, netlist: Netlist) -> None:
        self.netlist = netlist
        self.readers = netlist.readers()
        self.clock = netlist.ports["clk"]["bits"]
        starts_high = {
            bit
            for wire in netlist.wires.values()
            for bit, value in zip(wire["bits"], reversed(wire["attributes"].get("init", "")), strict=False)
            if value == "1"
        }
        # The flip-flops that a hard register, which starts at 0, can stand for; by their outputs.
        self.movable: dict[Bit, Cell] = {
            cell["connections"]["Q"][0]: cell
            for cell in netlist.of_type(_FLIP_FLOP).values()
            if cell["connections"]["Q"][0] not in starts_high
        }

    def pack_memory(self, blocks: list[Cell]) -> None:
        """A deep memory has multiplexers, which end up after the register and select later."""
        outputs = {bit for block in blocks for _, bit in pins(block, "output")}
        multiplexers: list[Cell] = []
        for kind in ("$bmux", "$mux"):  # between banks, and then between the parts of a split RAM
            found = [cell for cell in self.netlist.of_type(kind).values() if _chooses_among(cell, outputs)]
            outputs |= {bit for cell in found for bit in cell["connections"]["Y"]}
            multiplexers += found
        if not (self._absorb_flip_flops(outputs, through=multiplexers) or self._read_sooner(blocks)):
            return
        for block in blocks:
            block["parameters"] |= {"REGMODE_A": "OUTREG", "REGMODE_B": "OUTREG"}
            block["connections"] |= {"OCEA": ["1"], "OCEB": ["1"]}
        for cell in multiplexers:
            cell["connections"]["S"] = [self._delayed(bit) for bit in cell["connections"]["S"]]

    def pack_product(self, multiplier: Cell) -> None:
        if self._absorb_flip_flops({bit for _, bit in pins(multiplier, "output")}, through=[]):
            self._turn_on(multiplier, "OUTPUT")

    def pack_operands(self, multiplier: Cell) -> None:
        """Both or neither, as nextpnr has no timing for one. A flip-flop with other readers also stays."""
        operands = {
            port: bit for port, bit in pins(multiplier, "input") if port[0] in "AB" and isinstance(bit, int)
        }
        if all(bit in self.movable for bit in operands.values()):
            for port, bit in operands.items():
                multiplier["connections"][port] = self.movable[bit]["connections"]["D"]
            self._turn_on(multiplier, "INPUTA", "INPUTB")

    def _absorb_flip_flops(self, bits: set[Bit], through: list[Cell]) -> bool:
        """If nothing but movable flip-flops reads `bits`, turn those into wires."""
        passing = {id(cell) for cell in through}
        readers = [
            (cell, port)
            for bit in bits
            for cell, port in self.readers[bit]
            if not (id(cell) in passing and port != "S")
        ]
        outputs = [
            cell["connections"]["Q"][0] if cell and cell["type"] == _FLIP_FLOP and port == "D" else None
            for cell, port in readers
        ]
        if not outputs or not all(output in self.movable for output in outputs):
            return False
        for output in filter(None, outputs):
            cell = self.movable.pop(output)
            cell["type"], cell["connections"] = "$_BUF_", {"A": cell["connections"]["D"], "Y": [output]}
            cell["port_directions"] = {"A": "input", "Y": "output"}
        return True

    def _read_sooner(self, blocks: list[Cell]) -> bool:
        """A table of one block that logic reads gives up the flip-flops on its address."""
        table, *others = blocks
        connections = table["connections"]
        inputs = {port: bit for port, bit in pins(table, "input") if isinstance(bit, int)}
        address = {port: bit for port, bit in inputs.items() if not port.startswith("CLK")}
        readers = [cell for _, bit in pins(table, "output") for cell, _ in self.readers[bit]]
        meets_logic = any(cell and "dff" not in cell["type"].lower() for cell in readers)
        is_table = all(port.startswith("AD") and bit in self.movable for port, bit in address.items())
        if others or not (is_table and meets_logic):
            return False
        for port, bit in address.items():
            connections[port] = self.movable[bit]["connections"]["D"]
        return True

    def _delayed(self, bit: Bit) -> Bit:
        later = self.netlist.new_bit()
        self.netlist.add_cell(_FLIP_FLOP, {"C": self.clock[0], "D": bit}, {"Q": later})
        return later

    def _turn_on(self, multiplier: Cell, *registers: str) -> None:
        multiplier["parameters"] |= {f"REG_{register}_CLK": "CLK0" for register in registers}
        multiplier["connections"] |= {"CLK0": self.clock, "CE0": ["1"], "RST0": ["0"]}
        multiplier["port_directions"] |= dict.fromkeys(("CLK0", "CE0", "RST0"), "input")
