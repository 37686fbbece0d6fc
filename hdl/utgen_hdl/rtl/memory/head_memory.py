"""What a unit has found for each head of each slot."""

from amaranth import Array, Cat, Module, Mux, Shape, Signal, Value
from amaranth.utils import ceil_log2

from utgen_hdl.config import Slots
from utgen_hdl.rtl.memory.ram import Ram
from utgen_hdl.rtl.pipeline import ShapeLike, register, valid_after
from utgen_hdl.rtl.slots import for_each, numbered

_MOST_REGISTERS = 16  # With more, choosing among them takes more logic than a RAM in LUTs.
_MOST_IN_LUTS = 64


class HeadMemory:
    """A read takes a cycle, and sees a write of the cycle in which it was asked for."""

    def __init__(self, m: Module, shape: ShapeLike, heads: int, slots: Slots, name: str) -> None:
        self._m, self._heads, self._slots, self._name = m, heads, slots, name
        self._ram: Ram | None = None
        if heads * slots.count > _MOST_REGISTERS:
            depth = slots.count << ceil_log2(heads)
            self._ram = Ram(shape, depth, distributed=depth <= _MOST_IN_LUTS)
            m.submodules[f"{name}_ram"] = self._ram
        else:
            self._registers = Array(for_each(shape, heads, label) for label in numbered(name, slots.count))
        self._shape = Shape.cast(shape)

    def write(self, enable: Value, slot: Value | int, head: Value, value: Value) -> None:
        m, ram = self._m, self._ram
        if ram is None:
            with m.If(enable):
                m.d.sync += self._registers[slot][head].eq(value)
        else:
            m.d.comb += [
                ram.write_enable.eq(enable),
                ram.write_address.eq(self._address(slot, head)),
                ram.write_data.eq(value),
            ]

    def read(self, slot: Value | int, head: Value) -> Value:
        m, ram, name = self._m, self._ram, self._name
        if ram is None:
            late_slot = register(m, slot, f"{name}_slot") if isinstance(slot, Value) else slot
            return Value.cast(self._registers[late_slot][register(m, head, f"{name}_head")])
        m.d.comb += ram.read_address.eq(self._address(slot, head))
        collides = ram.write_enable & (ram.write_address == ram.read_address)
        word = Signal(self._shape, name=f"{name}_read")
        written = register(m, ram.write_data, f"{name}_written")
        m.d.comb += word.eq(Mux(valid_after(m, collides, f"{name}_collided"), written, ram.read_data))
        return word

    def _address(self, slot: Value | int, head: Value) -> Value:
        return Cat(head[: ceil_log2(self._heads)], slot) if isinstance(slot, Value) else head
