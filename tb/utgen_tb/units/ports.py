"""A bench's hold on one unit: its ports as Python's integers, lists and dictionaries, a cycle at a time."""

import random
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from amaranth import Shape, Signal, Value
from amaranth.lib import data, wiring
from cocotb.triggers import Timer

from utgen_hdl.rtl.ports import RESET_CYCLES

Inputs = Mapping[str, Any]
"""By port. The parts of a stream are joined by an underscore, as in `group_valid`."""


class Outputs:
    """What the outputs held in one cycle, as attributes. A number with an unknown bit is None."""

    def __init__(self, shapes: Mapping[str, Any], bits: Mapping[str, str]) -> None:
        self._shapes, self._bits = shapes, bits

    def __getattr__(self, port: str) -> Any:
        return _unpack(self._shapes[port], self._bits[port])


class Ports:
    """An input or a field that is neither given nor `held` gets new rubbish each cycle; a valid gets 0."""

    def __init__(self, dut: Any, name: str, unit: wiring.Component) -> None:
        self.held: dict[str, Any] = {}
        self._clock, self._reset = getattr(dut, f"{name}_clk"), getattr(dut, f"{name}_rst")
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, Any] = {}
        self._handles: dict[str, Any] = {}
        for path, member, value in unit.signature.flatten(unit):
            if isinstance(Value.cast(value), Signal):
                port = "_".join(map(str, path))
                (self._inputs if member.flow == wiring.In else self._outputs)[port] = member.shape
                self._handles[port] = getattr(dut, f"{name}_{port}")
        self._widths = {port: Shape.cast(shape).width for port, shape in self._inputs.items()}
        self.held |= {port: 0 for port in self._inputs if port.endswith("_valid")}

    async def reset(self) -> None:
        self._reset.value = 1
        await self.wait(RESET_CYCLES)
        self._reset.value = 0

    async def cycle(self, **given: Any) -> Outputs:
        """Gives the outputs as they are with these inputs, before the edge that takes them in."""
        inputs = self.held | given
        assert inputs.keys() <= self._inputs.keys(), f"No such input: {inputs.keys() - self._inputs.keys()}"
        self._clock.value = 0
        for port, shape in self._inputs.items():
            self._handles[port].value = _pack(shape, inputs.get(port), self._widths[port])
        await Timer(5, "ns")
        outputs = Outputs(self._outputs, {port: str(self._handles[port].value) for port in self._outputs})
        self._clock.value = 1
        await Timer(5, "ns")
        return outputs

    async def wait(self, cycles: int) -> Outputs:
        """Gives the outputs of the last cycle, which is so many after the one before the wait."""
        return [await self.cycle() for _ in range(cycles)][-1]

    async def play(self, cycles: Iterable[Inputs], drain: int = 0) -> list[Outputs]:
        return [await self.cycle(**inputs) for inputs in [*cycles, *[{}] * drain]]


def any_size(bits: int) -> int:
    """A signed number that is as likely to be small as large, and is often at an end of its range."""
    limit = 1 << random.choice([bits - 1, random.randrange(bits)])
    return random.choice([-limit, limit - 1]) if random.random() < 0.2 else random.randrange(-limit, limit)


def extremes(bits: int) -> tuple[int, int]:
    return -(1 << bits - 1), (1 << bits - 1) - 1


def with_peak(peak: int, size: int) -> list[int]:
    """`peak`, once or twice, anywhere among numbers of at most half its size."""
    vector = [random.randint(-(abs(peak) // 2), abs(peak) // 2) for _ in range(size)]
    for index in random.choices(range(size), k=random.randint(1, 2)):
        vector[index] = peak
    return vector


def bit_mask(count: int, size: int) -> int:
    return (1 << min(count, size)) - 1


@cache
def _fields(shape: data.Layout) -> list[tuple[Any, Any, int, int]]:
    return [(key, field.shape, field.offset, field.width) for key, field in shape]


def _pack(shape: Any, value: Any, width: int) -> int:
    if value is None:
        return random.getrandbits(width)
    if not isinstance(shape, data.Layout):
        return int(value) & (1 << width) - 1
    parts = value if isinstance(value, Mapping) else dict(enumerate(value))
    return sum(_pack(inner, parts.get(key), size) << offset for key, inner, offset, size in _fields(shape))


def _unpack(shape: Any, bits: str) -> Any:
    if isinstance(shape, data.Layout):
        end = len(bits)
        parts = {
            key: _unpack(inner, bits[end - low - size : end - low])
            for key, inner, low, size in _fields(shape)
        }
        return list(parts.values()) if isinstance(shape, data.ArrayLayout) else parts
    if not set(bits) <= {"0", "1"}:
        return None
    negative = bits[0] == "1" and Shape.cast(shape).signed
    return int(bits, 2) - (negative << len(bits))
