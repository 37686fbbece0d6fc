"""Bursts of any length, on ports that answer late, pause, or keep perfect time."""

import random
from collections import deque
from typing import Any

import cocotb

from utgen_hdl.memory_port import OUTSTANDING, STRIPED_BEATS
from utgen_tb.units.ports import Ports
from utgen_tb.units.registry import STRIPED_WINDOW, start

_PORT = STRIPED_WINDOW.port
_LONGEST = _PORT.longest_burst // _PORT.ports


def _word(address: int) -> int:
    return address * 0x9E3779B1 % (1 << _PORT.bus_bits)


def _wide_word(address: int) -> int:
    return sum(_word(address * _PORT.ports + part) << part * _PORT.bus_bits for part in range(_PORT.ports))


class _Port:
    """A master and its memory. `owed` has each burst's addresses, with the cycle from which they may come."""

    def __init__(self, index: int, latency: int, eagerness: float) -> None:
        self.name, self.latency, self.eagerness = f"masters_{index}_read", latency, eagerness
        self.owed: deque[tuple[int, deque[int]]] = deque()
        self.offering = self.listening = False
        self.waited = 0

    def inputs(self, now: int) -> dict[str, int]:
        is_due = bool(self.owed) and self.owed[0][0] <= now
        self.offering |= is_due and random.random() < self.eagerness
        self.listening = len(self.owed) < OUTSTANDING and random.random() < self.eagerness
        beat = {f"{self.name}_beats_payload": _word(self.owed[0][1][0])} if self.offering else {}
        return beat | {f"{self.name}_beats_valid": self.offering, f"{self.name}_bursts_ready": self.listening}

    def follow(self, now: int, outputs: Any) -> None:
        self.waited += self.offering
        if self.offering and getattr(outputs, f"{self.name}_beats_ready"):
            self.offering, self.waited = False, 0
            self.owed[0][1].popleft()
            if not self.owed[0][1]:
                self.owed.popleft()
        assert self.waited < _PORT.ports, "A port waits for longer than its turn"
        if self.listening and getattr(outputs, f"{self.name}_bursts_valid"):
            burst = getattr(outputs, f"{self.name}_bursts_payload")
            addresses = range(burst["first"], burst["first"] + burst["more"] + 1)
            self.owed.append((now + self.latency, deque(addresses)))


async def _read(unit: Ports, lengths: list[int], ports: list[_Port], deaf_for: int) -> int:
    """Gives the cycles. The engine takes no beat in the first `deaf_for` of them."""
    bursts = deque({"first": random.randrange(64) * _LONGEST, "more": length - 1} for length in lengths)
    wanted = deque(burst["first"] + beat for burst in bursts for beat in range(burst["more"] + 1))
    for now in range(deaf_for + 40 * len(wanted)):
        inputs: dict[str, Any] = {name: value for port in ports for name, value in port.inputs(now).items()}
        if bursts:
            inputs |= {"engine_read_bursts_valid": 1, "engine_read_bursts_payload": bursts[0]}
        outputs = await unit.cycle(engine_read_beats_ready=now >= deaf_for, **inputs)
        for port in ports:
            port.follow(now, outputs)
        if bursts and outputs.engine_read_bursts_ready:
            bursts.popleft()
        if now >= deaf_for and outputs.engine_read_beats_valid:
            assert outputs.engine_read_beats_payload == _wide_word(wanted.popleft())
        if not wanted:
            return now
    raise AssertionError("The striper hangs")


@cocotb.test()
async def striper_keeps_the_order_and_every_port_busy(dut: Any) -> None:
    unit, _ = await start(dut, "striper")
    steady = [_Port(index, 10, 1) for index in range(_PORT.ports)]
    cycles = await _read(unit, [_LONGEST] * 20, steady, deaf_for=0)
    assert cycles < 20 * _LONGEST + _PORT.longest_burst + 30

    uneven = [_Port(index, random.choice([4, 50]), random.choice([1, 0.7])) for index in range(_PORT.ports)]
    await _read(unit, random.choices(range(1, _LONGEST + 1), k=20), uneven, deaf_for=0)
    await _read(unit, [_LONGEST] * (STRIPED_BEATS // _LONGEST + 4), steady, deaf_for=STRIPED_BEATS + 150)
