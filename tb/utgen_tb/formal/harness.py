"""What every proof's wrapper is made of, and how it becomes input for Yosys."""

from enum import StrEnum
from typing import Any, ClassVar

from amaranth import Assert, Assume, ClockDomain, Cover, Fragment, Instance, Module, Shape, Signal, Value
from amaranth.asserts import AnyConst, AnySeq, Initial
from amaranth.back import rtlil
from amaranth.lib import wiring

from utgen_hdl.compiler.design import Design
from utgen_hdl.rtl.memory.ram import RAM_INSTANCE
from utgen_hdl.rtl.pipeline import ShapeLike, register

TOP = "harness"


class Method(StrEnum):
    INDUCTION = "k-induction"
    PDR = "PDR"  # which finds its own invariants, and suits control better than arithmetic
    PASSES = "induction over passes"  # each of which is checked as a bounded proof is
    BOUNDED = "bounded"


class Harness:
    """Real units that power up in any state, and are reset in the first cycle and in any other at will.

    An input that `monitor` does not drive may take any value in any cycle.
    """

    name: ClassVar[str]
    claim: ClassVar[str]
    assumptions: ClassVar[tuple[str, ...]]
    method: ClassVar[Method]
    arbitrary: ClassVar[tuple[str, ...]] = ()  # submodules whose outputs may be anything

    depth = 0  # of the induction, or the bound
    cover_depth = 40

    def __init__(self, design: Design) -> None:
        self.design = design
        self.covers: list[str] = []
        self._module = m = Module()
        m.domains.sync = self._domain = ClockDomain()
        self.reset = self._domain.rst
        m.d.comb += self.reset.eq(Initial() | AnySeq(1))
        self.monitor(m)

    @staticmethod
    def applies(design: Design) -> bool:
        return True

    def monitor(self, m: Module) -> None:
        raise NotImplementedError

    def wrap(self, name: str, unit: Any) -> Any:
        """Add a unit. Its RAMs may read as anything, but for the word that `stored` follows."""
        m = self._module
        m.submodules[name] = self._fragment = fragment = Fragment.get(unit, platform=None)
        self._rams = {
            ram_name: child.parameters["ram"]
            for child, ram_name, _ in fragment.subfragments
            if isinstance(child, Instance) and child.type == RAM_INSTANCE
        }
        fragment.subfragments[:] = [entry for entry in fragment.subfragments if entry[1] not in self._rams]
        inputs = [port for _, member, port in unit.signature.flatten(unit) if member.flow == wiring.In]
        for free in map(Value.cast, [*inputs, *(ram.read_data for ram in self._rams.values())]):
            if isinstance(free, Signal):
                m.d.comb += free.eq(AnySeq(len(free)))
        return unit

    def stored(self, ram_name: str, address: Value) -> Any:
        """One word of a RAM of the unit last wrapped, kept as `memory.Ram` promises and no better."""
        m, ram = self._module, self._rams[ram_name]
        word = Signal(ram.word, name="stored", reset_less=True)
        writing = ram.write_enable.any() & (ram.write_address == address)
        for index, enable in enumerate(ram.write_enable):
            granule = slice(index * ram.granularity, (index + 1) * ram.granularity)
            with m.If(writing & enable):
                m.d.sync += Value.cast(word)[granule].eq(Value.cast(ram.write_data)[granule])
        before = register(m, word, "stored_before")
        with m.If(register(m, (ram.read_address == address) & ~writing, "reads_stored")):
            m.d.comb += ram.read_data.eq(before)
        return word

    def inside(self, name: str) -> Signal:
        """A register of the unit last wrapped. Induction must be told of state that can lie long unseen."""
        (found,) = (
            signal for signal in self._fragment.statements["sync"]._lhs_signals() if signal.name == name
        )
        return found

    def constant(self, shape: ShapeLike, name: str) -> Any:
        """Any value, but the same in every cycle. What is proved of it holds for all."""
        value = Signal(shape, name=name)
        self._module.d.comb += Value.cast(value).eq(AnyConst(Shape.cast(shape).width))
        return value

    def before(self, value: Any, cycles: int = 1) -> Any:
        """`value` as it was `cycles` ago, or 0 if there has been a reset since."""
        return register(self._module, value, "before", cycles, reset=True)

    def flag(self, name: str, rises: Value | int, falls: Value | int) -> Signal:
        flag = Signal(name=name)
        self._module.d.sync += flag.eq(rises | (flag & ~Value.cast(falls).bool()))
        return flag

    def steady(self, value: Any) -> Any:
        return Value.cast(value) == self.before(Value.cast(value))

    def assume(self, when: Value | int, then: Value | int) -> None:
        self._state(Assume, "assumption", _implies(when, then))

    def rule(self, name: str, when: Value | int, then: Value | int) -> None:
        self._state(Assert, name, _implies(when, then))

    def cover(self, name: str, condition: Value) -> None:
        self.covers.append(name)
        self._state(Cover, name, ~Initial() & condition)

    def rtlil(self) -> str:
        return rtlil.convert(self._module, TOP, ports=[self._domain.clk])

    def _state(self, kind: Any, name: str, condition: Value) -> None:
        statement = kind(condition)
        statement.src_loc = f"<{name}>", 0  # The tools know a property only by its place in the source.
        self._module.d.comb += statement


def _implies(when: Value | int, then: Value | int) -> Value:
    """Nothing is known of the first cycle, which comes before the first edge in reset."""
    return Initial() | ~Value.cast(when).bool() | Value.cast(then).bool()
