"""The registers that a unit keeps for each slot, and the signals that say whose a value is."""

from collections.abc import Callable, Sequence
from typing import Protocol

from amaranth import Array, Elaboratable, Module, Shape, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Member

from utgen_hdl.config import Slots
from utgen_hdl.rtl.pipeline import ShapeLike


def slot_fields(slots: Slots) -> dict[str, range]:
    """What tells whose a beat or a result is. Where there is only one, nothing need."""
    counts = {"slot": slots.count, "request": slots.requests}
    counts["tentative"] = 2 if slots.drafts else 1  # whether it is a guess's
    return {name: range(count) for name, count in counts.items() if count > 1}


def slot_port(slots: Slots) -> dict[str, Member]:
    """Of a unit that answers for the slot that it is asked about."""
    return {"slot": In(range(slots.count))} if slots.several else {}


class Owned(Protocol):
    """A tag, or a unit that has a `slot_port`."""

    @property
    def slot(self) -> Value: ...


def slot_of(slots: Slots, owned: Owned) -> Value | int:
    return owned.slot if slots.several else 0


def request_of(slots: Slots, tag: data.View) -> Value | int:
    return tag.request if slots.requests > 1 else 0


def running_register(slots: Slots, like: Signal, slot: Value | int) -> Value:
    """A register that goes through a result: `like` itself, or where slots' results mix, that slot's."""
    if not slots.interleaved:
        return like
    return Value.cast(for_each(like.shape(), slots.count, f"{like.name}_of")[slot])


def update_running(slots: Slots, m: Module, latest: Signal, running: Value, value: Value) -> None:
    m.d.sync += latest.eq(value)
    if slots.interleaved:
        m.d.sync += running.eq(value)


def accumulate(
    slots: Slots, m: Module, latest: Signal, valid: Value, tag: data.View, update: Callable[[Value], Value]
) -> Value:
    """When `valid`, `latest` becomes the `update` of what it last was for that slot. Gives the update."""
    so_far = running_register(slots, latest, slot_of(slots, tag))
    updated = update(so_far)
    with m.If(valid):
        update_running(slots, m, latest, so_far, updated)
    return updated


def numbered(name: str, count: int) -> list[str]:
    return [name] if count == 1 else [f"{name}_{index}" for index in range(count)]


def add_numbered(m: Module, name: str, units: Sequence[Elaboratable]) -> None:
    for label, unit in zip(numbered(name, len(units)), units, strict=True):
        m.submodules[label] = unit


def for_each(shape: ShapeLike, count: int, name: str) -> Array:
    """A register for each slot or request."""
    return Array(Signal(Shape.cast(shape), name=label, reset_less=True) for label in numbered(name, count))
