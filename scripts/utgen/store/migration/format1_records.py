"""The schema of format 1's integer model. It knows activations by their names, and so it does choices."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from utgen.store.migration.plain import Plain


class Array(NamedTuple):
    tensor: str
    shape: list[int]


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    target: str  # where the result is kept; later operations read it by this name
    size: int  # 0 where it has an element for each head and key
    role: str = "PLAIN"
    heads: int = 1
    source: str | None = None
    tap: int = 0
    weight: Array | None = None
    cache: str | None = None
    keys: str = "NONE"
    scalar: str = "ONE"
    epsilon: int = 0
    shift: int = 14
    scale: Array | None = None
    bias: Array | None = None
    bias_index: str = "NONE"
    residual: str | None = None
    relu: bool = False
    unit: Array | None = None
    origin: Array | None = None  # [steps or 1, size]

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
        if not any(operation.role == "HALTING" for operation in self.step):
            return []
        shared = {operation.source for operation in self.step if operation.tap}
        shared |= {operation.target for operation in self.step if operation.is_cached}
        needed = {f"{self.name}.state"} if self.evolves else set()
        tail = []
        for operation in reversed(self.step):
            if operation.target in needed | shared:
                needed = needed - {operation.target} | operation.reads
                tail.append(operation)
        return tail[::-1]

    @cached_property
    def tail_settles(self) -> bool:
        """Whether the tail gives the same K and V at every step, so that once is enough."""
        return not self.evolves and not any(
            operation.bias_index == "STEP" or operation.cache or operation.tap for operation in self.tail
        )


@dataclass(frozen=True, eq=False)
class Network:
    options: Plain  # as they were written, since the fingerprint depends on their order
    width: int
    source_vocabulary: int
    vocabulary: int
    encoder: Stack | None
    memory: str | None  # the activation that is the encoder's output
    memory_unit: float
    bridge: tuple[Operation, ...]  # the cross-attention's K and V
    decoder: Stack

    def softmax(self, *, tempered: bool) -> list[Operation]:
        """From the logits to the distribution. These were the same for every model, and were not stored."""

        def over(source: str, name: str, role: str, scalar: str, shift: int) -> Operation:
            return Operation(name, name, self.vocabulary, role, source=source, scalar=scalar, shift=shift)

        powers = over("tempered" if tempered else "logits", "powers", "EXPONENTIAL", "MAXIMUM", 14)
        distribution = over("powers", "distribution", "DISTRIBUTION", "RECIPROCAL", -1)
        if tempered:
            return [over("logits", "tempered", "TEMPERED", "TEMPERATURE", 6), powers, distribution]
        return [powers, distribution]


_RECORDS = {"IntegerModel": Network, "IntegerStack": Stack, "Operation": Operation}


def read_network(stored: Plain) -> Network:
    """`stored` has the file's `model`, and the `shapes` of its tensors."""

    def build(description: object) -> Any:
        match description:
            case {"array": name}:
                return Array(name, stored["shapes"][name])
            case {"options": plain} | {"choice": _, "name": plain}:
                return plain
            case {"record": kind, "fields": fields}:
                return _RECORDS[kind](**{name: build(field) for name, field in fields.items()})
            case list():
                return tuple(map(build, description))
        return description

    network: Network = build(stored["model"])
    return network
