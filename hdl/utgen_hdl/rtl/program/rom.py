"""The program of a core for one model, as logic. A field is only as wide as that program needs."""

from collections import defaultdict
from collections.abc import Sequence

from amaranth import Const, Module, Shape, Signal, Value

from utgen_hdl.isa.addresses import Port, Strides
from utgen_hdl.isa.encoding import Mode, fields
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.instructions import Instruction, Work
from utgen_hdl.rtl.pipeline import look_up
from utgen_hdl.rtl.program.store import ProgramStore, ReadPort


class ProgramRom(ProgramStore):
    """Each port numbers its own `modes`, from 1, so that a mode takes few bits.

    Flags such as `matrix_used` are columns too, since with logic after a table Yosys would look it up a cycle
    early.
    """

    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self._instructions = instructions
        self.modes: dict[Port, list[Mode]] = {port: [] for port in Port}
        self.columns: dict[str, list[int]] = defaultdict(lambda: [0] * len(instructions))
        for address, instruction in enumerate(instructions):
            row = fields(instruction) | {"is_work": isinstance(instruction, Work)}
            if isinstance(instruction, Work):
                for port in instruction.addresses:
                    row |= {
                        f"{port}_{name}": value for name, value in self._address(instruction, port).items()
                    }
            for name, value in row.items():
                self.columns[name][address] = int(value)

    def __len__(self) -> int:
        return len(self._instructions)

    def read_port(self, m: Module, name: str, address: Value, enable: Value | None = None) -> ReadPort:
        return _Port(self, m, name, address, enable)

    def has(self, field: str) -> bool:
        return any(self.columns[field])

    def uses(self, field: str, *values: int) -> bool:
        return not set(values).isdisjoint(self.columns[field])

    def greatest(self, field: str) -> int:
        return max(self.columns[field])

    def most_groups(self, geometry: Geometry, keys: int) -> int:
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


class _Port:
    def __init__(self, rom: ProgramRom, m: Module, name: str, address: Value, enable: Value | None) -> None:
        self._rom, self._m, self._name = rom, m, name
        self._address, self._enable = address, enable
        self._built: dict[str, Value] = {}

    def __getitem__(self, field: str) -> Value:
        if field not in self._built:
            self._built[field] = self._read(field) if self._rom.has(field) else Const(0, 1)
        return self._built[field]

    def _read(self, field: str) -> Signal:
        m, column = self._m, self._rom.columns[field]
        shape = Shape.cast(range(min(0, *column), max(column) + 1))
        entry = look_up(m, self._address, column, shape, f"program_{field}")
        read = Signal(shape, name=self._name.format(field), reset_less=True)
        if self._enable is None:
            m.d.sync += read.eq(entry)
        else:
            with m.If(self._enable):
                m.d.sync += read.eq(entry)
        return read
