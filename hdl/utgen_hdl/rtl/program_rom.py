"""The program, as logic.

A field is only as wide as this program needs. One that is zero throughout has no bits, and the logic behind
it is never built. An address is a base and a mode, which numbers the sums of counters that its port ever
adds; mode 0 leaves the port unused.
"""

from collections import defaultdict
from collections.abc import Sequence

from amaranth import Const, Module, Shape, Value

from utgen_hdl.isa.addresses import Port, Strides, Term
from utgen_hdl.isa.encoding import fields
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.instructions import Instruction, Work
from utgen_hdl.rtl.pipeline import look_up


class ProgramRom:
    """Has the fields of each instruction's first word by name, and those of an address after its port's name.

    `modes` has each port's sums of counters, from mode 1. Flags such as `matrix_used` are fields too, since
    with logic after a table Yosys would look it up a cycle early.
    """

    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self._instructions = instructions
        self.modes: dict[Port, list[tuple[Term, ...]]] = {port: [] for port in Port}
        self._columns: dict[str, list[int]] = defaultdict(lambda: [0] * len(instructions))
        for address, instruction in enumerate(instructions):
            row = fields(instruction)
            if isinstance(instruction, Work):
                row["stores"] = instruction.store_port is not None
                for port in instruction.addresses:
                    row |= {
                        f"{port}_{name}": value for name, value in self._address(instruction, port).items()
                    }
            for name, value in row.items():
                self._columns[name][address] = int(value)

    def __len__(self) -> int:
        return len(self._instructions)

    def fetch(self, m: Module, address: Value, field: str) -> Value:
        """One field of the instruction at `address`, in the same cycle."""
        if not self.has(field):
            return Const(0, 1)
        column = self._columns[field]
        shape = Shape.cast(range(min(0, *column), max(column) + 1))
        return look_up(m, address, column, shape, f"program_{field}")

    def has(self, field: str) -> bool:
        return any(self._columns[field])

    def uses(self, field: str, *values: int) -> bool:
        return not set(values).isdisjoint(self._columns[field])

    def greatest(self, field: str) -> int:
        return max(self._columns[field])

    @property
    def heads(self) -> int:
        """The most that any instruction has."""
        return self.greatest("last_head") + 1

    @property
    def layers(self) -> int:
        """Of the longest loop."""
        return self.greatest("last_layer") + 1

    def most_groups(self, geometry: Geometry, keys: int) -> int:
        """Of any instruction, over all its heads."""
        return max(
            work.heads * work.groups(geometry, keys) for work in self._instructions if isinstance(work, Work)
        )

    def _address(self, work: Work, port: Port) -> dict[str, int]:
        address, modes = work.addresses[port], self.modes[port]
        if address.terms not in modes:
            modes.append(address.terms)
        return {
            "used": True,
            "serves_all": work.serves_all(port),
            "mode": modes.index(address.terms) + 1,
            "base": address.base,
            "framing": address.framing,
            "variant": address.variant,
            "strided": address.strides is not None,
            "in_a_row": address.strides is None,
            **(address.strides or Strides(0, 0))._asdict(),
        }
