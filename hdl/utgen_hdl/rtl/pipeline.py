"""Small pieces that every unit's pipeline is made of.

Only the bits that say whether data is valid are reset. The data's own registers are not, which lets them move
into DSPs and block RAMs.

A component annotates each port with what its signature creates: a `Signal`, a `data.View` for a layout, a
`Stream`, or for a signature of its own a subclass of `wiring.PureInterface` that lists the members.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import add, or_
from typing import Protocol, TypeVar, cast, overload

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value, signed
from amaranth.hdl import ShapeCastable
from amaranth.lib import data, enum, stream

# Amaranth's own ShapeLike is a class that nothing inherits from, so mypy can match no shape with it.
ShapeLike = Shape | ShapeCastable | int | range | type[enum.Enum]

Payload = TypeVar("Payload", covariant=True)


class Stream(Protocol[Payload]):
    """A `stream.Interface`, with its payload's type: `Stream[Signal]` or `Stream[data.View]`."""

    valid: Signal
    ready: Signal

    @property
    def payload(self) -> Payload: ...


def handshake(shape: ShapeLike) -> stream.Signature:
    """A stream that its receiver can hold up."""
    return stream.Signature(shape)  # type: ignore[arg-type]


def flow(shape: ShapeLike) -> stream.Signature:
    """A stream that cannot be held up."""
    return stream.Signature(shape, always_ready=True)  # type: ignore[arg-type]


def broadcast(m: Module, source: Stream, *sinks: Stream) -> None:
    """Connect one flow to any number of others."""
    for sink in sinks:
        m.d.comb += [sink.valid.eq(source.valid), sink.payload.eq(source.payload)]


def record(layout: data.Layout, name: str) -> data.View:
    """A register with fields."""
    return cast(data.View, Signal(layout, name=name, reset_less=True))


@overload
def register(
    m: Module, value: data.View, name: str, cycles: int = 1, *, reset: bool = False
) -> data.View: ...
@overload
def register(m: Module, value: Value, name: str, cycles: int = 1, *, reset: bool = False) -> Signal: ...
def register(
    m: Module, value: Value | data.View, name: str, cycles: int = 1, *, reset: bool = False
) -> Value | data.View:
    """`value` as it was `cycles` ago."""
    for cycle in range(1, cycles + 1):
        stage_name = name if cycle == cycles else f"{name}_{cycle}"
        stage = Signal(value.shape(), name=stage_name, reset_less=not reset)
        m.d.sync += stage.eq(value)
        value = stage
    return value


def valid_after(m: Module, valid: Value, name: str, cycles: int = 1) -> Signal:
    return register(m, valid, name, cycles, reset=True)


def tree(
    m: Module, values: Sequence[Value], name: str, combine: Callable[[Value, Value], Value] = add
) -> Value:
    """Combine neighbours until one is left, a level a cycle. `combine` gets the lower index first."""
    level = 0
    while len(values) > 1:
        level += 1
        pairs = [reduce(combine, values[index : index + 2]) for index in range(0, len(values), 2)]
        values = [register(m, pair, f"{name}_{level}_{index}") for index, pair in enumerate(pairs)]
    return values[0]


def shift_left(value: Value, amount: int | Value) -> Value:
    return value << amount if isinstance(amount, Value) else value.shift_left(amount)


def shift_right(value: Value, amount: int | Value) -> Value:
    return value >> amount if isinstance(amount, Value) else value.shift_right(amount)


def funnel(value: Value, amount: Value, bits: int) -> Value:
    """The low `bits` of `value >> amount`. The longest step comes first, which leaves the others narrow."""
    for place in reversed(range(len(amount))):
        step = 1 << place
        value = Mux(amount[place], value.shift_right(step), value)[: bits + step - 1].as_signed()
    return value


def round_shift(value: Value, amount: int | Value) -> Value:
    """The twin of `numbers.round_shift`."""
    if isinstance(amount, Value):
        return round_shift(value.shift_left(1) >> amount, 1)
    return (value.shift_right(amount - 1) + 1).shift_right(1) if amount else value


def saturate(value: Value, bits: int) -> tuple[Value, Value]:
    """The twin of `numbers.saturate`, for a signed value."""
    high = value[bits - 1 :]
    overflows = high.any() & ~high.all()
    return Mux(overflows, limit(value[-1], bits), value[:bits].as_signed()), overflows


def limit(negative: Value, bits: int) -> Value:
    """The least or the greatest signed value."""
    return Mux(negative, Const(-(1 << bits - 1), signed(bits)), Const((1 << bits - 1) - 1, signed(bits)))


def times(value: Value, constant: int | Value) -> Value:
    """A product with a constant is made of shifts and sums, so that it takes no DSP."""
    if isinstance(constant, Value):
        return value * constant
    if constant < 0:
        return -times(value, -constant)
    terms = [value.shift_left(bit) for bit in range(constant.bit_length()) if constant >> bit & 1]
    return reduce(add, terms)


def exceeds(value: Value, bound: Value) -> Value:
    """`value > bound` in one carry chain. Given the operator, Yosys may add a test for equality after it."""
    return (bound - value)[-1]


def greater(low: Value, high: Value) -> Value:
    return Mux(exceeds(high, low), high, low)


def lowest(bits: Value) -> Value:
    """The index of the lowest bit that is set."""
    last = len(bits) - 1
    return reduce(lambda rest, index: Mux(bits[index], index, rest), reversed(range(last)), Const(last))


def one_hot_mux(selects: Value, values: Iterable[Value]) -> Value:
    """The value whose bit is set, or 0."""
    return reduce(or_, (Mux(selects[index], value, 0) for index, value in enumerate(values)))


def next_in_turn(bits: Value, after: Value) -> Value:
    """The index of the next bit that is set, going round."""
    later = Cat(Const(0, 1), *(bits[index] & (after < index) for index in range(1, len(bits))))
    return lowest(Mux(later.any(), later, bits))


def look_up(m: Module, index: Value, table: Sequence[int], shape: Shape | int, name: str) -> Signal:
    """A table as logic, which needs no initial contents. It gives 0 past its end."""
    entry = Signal(shape, name=name)
    indices: dict[int, list[int]] = {}
    for position, value in enumerate(table):
        indices.setdefault(int(value), []).append(position)
    with m.Switch(index):
        for value in sorted(indices.keys() - {0}):
            with m.Case(*indices[value]):
                m.d.comb += entry.eq(value)
    return entry
