"""How many positions share a pass over the program, and the registers that a unit keeps for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from amaranth import Array, Elaboratable, Module, Shape, Signal, Value
from amaranth.lib.wiring import In, Member

from utgen_hdl.rtl.pipeline import ShapeLike
from utgen_hdl.rtl.ports import Ports

MOST_SLOTS = 16


@dataclass(frozen=True)
class Slots:
    """Each slot holds one position of one request, at one step.

    An instruction serves one slot after another. If they are `interleaved`, a product with external weights
    instead lets all take their turn at each tile, so that it is fetched once.
    """

    count: int = 1
    requests: int = 1  # that can be open at once
    interleaved: bool = False

    @property
    def several(self) -> bool:
        return self.count > 1

    @property
    def fields(self) -> dict[str, range]:
        """What tells whose a beat or a result is. Where there is only one, nothing need."""
        counts = {"slot": self.count, "request": self.requests}
        return {name: range(count) for name, count in counts.items() if count > 1}

    @property
    def port(self) -> dict[str, Member]:
        """Of a unit that answers for the slot that it is asked about."""
        return {"slot": In(range(self.count))} if self.several else {}

    def slot(self, of: Any) -> Any:
        return of.slot if self.several else 0

    def request(self, of: Ports) -> Any:
        return of.request if self.requests > 1 else 0

    def running(self, like: Signal, slot: Value | int) -> Value:
        """A register that goes through a result: `like` itself, or where slots' results mix, that slot's."""
        if not self.interleaved:
            return like
        return Value.cast(for_each(like.shape(), self.count, f"{like.name}_of")[slot])

    def update(self, m: Module, latest: Signal, running: Value, value: Value) -> None:
        m.d.sync += [each.eq(value) for each in [latest, *[running] * self.interleaved]]

    def accumulate(
        self, m: Module, latest: Signal, valid: Value, of: Ports, update: Callable[[Value], Value]
    ) -> Value:
        """When `valid`, `latest` becomes the `update` of what it last was for that slot. Gives the update."""
        so_far = self.running(latest, self.slot(of))
        updated = update(so_far)
        with m.If(valid):
            self.update(m, latest, so_far, updated)
        return updated


ONE_SLOT = Slots()


def numbered(name: str, count: int) -> list[str]:
    return [name] if count == 1 else [f"{name}_{index}" for index in range(count)]


def add_numbered(m: Module, name: str, units: Sequence[Elaboratable]) -> None:
    for each, unit in zip(numbered(name, len(units)), units, strict=True):
        m.submodules[each] = unit


def for_each_head(shape: ShapeLike, heads: int, slots: Slots, name: str) -> Array:
    """Registers, by slot and then by head."""
    return Array(for_each(shape, heads, each) for each in numbered(name, slots.count))


def for_each(shape: ShapeLike, count: int, name: str) -> Array:
    """A register for each slot or request."""
    return Array(Signal(Shape.cast(shape), name=each, reset_less=True) for each in numbered(name, count))
