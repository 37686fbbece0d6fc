"""For the units that watch results go by, and hold what they have found for each head."""

import random
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from utgen_golden.numbers import Factor
from utgen_tb.units.ports import Inputs, Outputs, Ports


def as_fields(factor: Factor) -> dict[str, int]:
    return {name: part.item() for name, part in factor._asdict().items()}


class Findings:
    """The `cycles` to play, and the one in which each output is to change."""

    def __init__(self, heads: int) -> None:
        self.cycles: list[Inputs] = []
        self._heads = range(heads)
        self._changes: dict[int, dict[tuple[str, int], Any]] = defaultdict(dict)
        self._due: dict[int, int] = {}

    def expect(self, latency: int, heads: Sequence[int], **outputs: Any) -> int:
        """From `latency` after the newest cycle, which it gives, until the next change."""
        cycle = len(self.cycles) - 1 + latency
        self._changes[cycle] |= {(port, head): value for head in heads for port, value in outputs.items()}
        self._due.setdefault(cycle, random.choice(heads))
        return cycle

    def forget(self, latency: int, heads: Sequence[int], port: str) -> None:
        """From then on, until its next change, the output may be anything."""
        self._changes[len(self.cycles) - 1 + latency] |= {(port, head): None for head in heads}

    async def check(self, unit: Ports) -> list[Outputs]:
        """A cycle ahead, it asks for a head for the cycle in which it changes, or else any."""
        held: dict[tuple[str, int], Any] = {}
        trace, asked = [], None
        for cycle, inputs in enumerate([*self.cycles, *[{}] * (max(self._changes) + 4 - len(self.cycles))]):
            held |= self._changes.get(cycle, {})
            asking = self._due.get(cycle + 1, random.choice(self._heads))
            trace.append(await unit.cycle(**inputs, head=asking))
            for (port, head), value in held.items():
                assert head != asked or value is None or getattr(trace[-1], port) == value, (
                    f"{port} in cycle {cycle}"
                )
            asked = asking
        return trace
