"""The integer model as format 1 stored it. Tensors are known by their names, and so are choices."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from utgen_golden.formats.integer_file import read_safetensors
from utgen_golden.ir.values import Numeric


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    target: str  # where the result is kept; later operations read it by this name
    size: int  # 0 where it has an element for each head and key
    role: str = "PLAIN"
    heads: int = 1
    source: str | None = None
    tap: int = 0
    weight: Numeric | None = None
    cache: str | None = None
    keys: str = "NONE"
    scalar: str = "ONE"
    epsilon: int = 0
    shift: int = 14
    scale: Numeric | None = None
    bias: Numeric | None = None
    bias_index: str = "NONE"
    residual: str | None = None
    relu: bool = False
    unit: Numeric | None = None
    origin: Numeric | None = None  # [steps or 1, size]

    @property
    def is_product(self) -> bool:
        return self.weight is not None or self.cache is not None

    @property
    def is_cached(self) -> bool:
        return self.role in ("KEY", "VALUE")

    @property
    def reads(self) -> set[str]:
        return {name for name in (self.source, self.residual) if name is not None}


@dataclass(frozen=True, eq=False)
class Stack:
    name: str
    embed: tuple[Operation, ...]
    step: tuple[Operation, ...]
    output: tuple[Operation, ...]
    evolves: bool  # whether a halted position's state goes on changing

    @cached_property
    def tail(self) -> list[Operation]:
        """What a halted position must still do at each step. It is empty only if nothing halts."""
        if not any(each.role == "HALTING" for each in self.step):
            return []
        shared = {
            each.source if each.tap else each.target for each in self.step if each.tap or each.is_cached
        }
        needed, tail = {f"{self.name}.state"} if self.evolves else set(), []
        for operation in reversed(self.step):
            if operation.target in needed | shared:
                needed = needed - {operation.target} | operation.reads
                tail.append(operation)
        return tail[::-1]

    @cached_property
    def tail_settles(self) -> bool:
        """Whether the tail gives the same K and V at every step, so that once is enough."""
        return not (
            self.evolves or any(each.bias_index == "STEP" or each.cache or each.tap for each in self.tail)
        )


@dataclass(frozen=True, eq=False)
class Network:
    options: dict[str, Any]  # as they were written, since the fingerprint depends on their order
    width: int
    source_vocabulary: int
    vocabulary: int
    encoder: Stack | None
    memory: str | None  # the tensor that is the encoder's output
    memory_unit: float
    bridge: tuple[Operation, ...]  # the cross-attention's K and V
    decoder: Stack

    @property
    def shown(self) -> list[str]:
        """The operations that fill the windows a, b and c. Without an encoder, none has b's name."""
        last = next(each.name for each in reversed(self.decoder.step) if each.name.endswith(".transition"))
        return [
            last.replace("transition", part) for part in ("self_attention", "cross_attention", "transition")
        ]

    def softmax(self, *, tempered: bool) -> list[Operation]:
        """From the logits to the distribution. These were the same for every model, and were not stored."""

        def over(source: str, name: str, role: str, scalar: str, shift: int) -> Operation:
            return Operation(name, name, self.vocabulary, role, source=source, scalar=scalar, shift=shift)

        return [
            *[over("logits", "tempered", "TEMPERED", "TEMPERATURE", 6)] * tempered,
            over("tempered" if tempered else "logits", "powers", "EXPONENTIAL", "MAXIMUM", 14),
            over("powers", "distribution", "DISTRIBUTION", "RECIPROCAL", -1),
        ]


_RECORDS = {"IntegerModel": Network, "IntegerStack": Stack, "Operation": Operation}


def read_network(data: bytes) -> Network:
    arrays, metadata = read_safetensors(data)

    def build(description: object) -> Any:
        match description:
            case {"array": name}:
                return arrays[name]
            case {"options": plain} | {"choice": _, "name": plain}:
                return plain
            case {"record": kind, "fields": fields}:
                return _RECORDS[kind](**{name: build(field) for name, field in fields.items()})
            case list():
                return tuple(map(build, description))
        return description

    network: Network = build(json.loads(metadata["model"]))
    return network
