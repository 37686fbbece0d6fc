"""The regions that operations lie in: sides, the loop over steps, and layers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, product
from typing import Generic, TypeVar

from utgen_golden.ir.operations import Operation
from utgen_golden.ir.values import Value
from utgen_golden.model.options import Options

Small = TypeVar("Small", bound=Operation)
Other = TypeVar("Other", bound=Operation)


@dataclass(frozen=True, eq=False)
class Block(Generic[Small]):
    """Operations in a row. Layers that follow each other and have one shape can become a loop.

    Neighbours that have several `turns` are the inner loop, until that is unrolled.
    """

    operations: tuple[Small, ...]
    is_layer: bool = False
    turns: int = 1


@dataclass(frozen=True, eq=False)
class Region(Generic[Small]):
    blocks: tuple[Block[Small], ...] = ()

    @classmethod
    def of(cls, operations: Iterable[Small]) -> "Region[Small]":
        return cls((Block(tuple(operations)),))

    def __iter__(self) -> Iterator[Small]:
        return (operation for block in self.blocks for operation in block.operations)

    def in_turns(self) -> Iterator[tuple[Block[Small], int]]:
        """The blocks as they are run, each with its turn, from 1."""
        for turns, neighbours in groupby(self.blocks, lambda block: block.turns):
            for turn, block in product(range(1, turns + 1), neighbours):
                yield block, turn

    def as_run(self) -> list[Small]:
        return [operation for block, _ in self.in_turns() for operation in block.operations]

    def __bool__(self) -> bool:
        return any(block.operations for block in self.blocks)

    def rewritten(self, rule: Callable[[Small], Iterable[Other]]) -> "Region[Other]":
        """With what `rule` gives in the place of each operation."""
        blocks = (
            Block(tuple(new for old in block.operations for new in rule(old)), block.is_layer, block.turns)
            for block in self.blocks
        )
        return Region(tuple(block for block in blocks if block.operations))


@dataclass(frozen=True, eq=False)
class Side(Generic[Small]):
    """The encoder, whose positions step together, or the `causal` decoder, which takes a token at a time."""

    label: str
    causal: bool
    max_length: int
    max_steps: int
    before: Region[Small]
    step: Region[Small]
    after: Region[Small]
    output: Region[Small]  # the decoder's logits, or the K and V that it reads of the source
    held: tuple[Value, ...]  # what stops changing when its position halts
    result: Value  # the logits, or the encoder's output
    # What a halted position must still do at a step. If there is a `repeat`, that is enough at later ones.
    tail: Region[Small] = Region()
    repeat: Region[Small] = Region()

    @property
    def regions(self) -> dict[str, Region[Small]]:
        """Those that every position goes through, in order."""
        return {"before": self.before, "step": self.step, "after": self.after, "output": self.output}

    @property
    def reused(self) -> set[Value]:
        """What a `repeat` with no tail before it reads. It is still there from the position's last step."""
        return set() if self.tail else {value for operation in self.repeat for value in operation.inputs}

    def __iter__(self) -> Iterator[Small]:
        return (operation for region in self.regions.values() for operation in region)

    def rewritten(self, rule: Callable[[Small], Iterable[Other]]) -> "Side[Other]":
        """The tail is dropped, since it is derived from the step."""
        before, step, after, output = (region.rewritten(rule) for region in self.regions.values())
        return Side(
            self.label,
            self.causal,
            self.max_length,
            self.max_steps,
            before,
            step,
            after,
            output,
            self.held,
            self.result,
        )


@dataclass(frozen=True, eq=False)
class Program(Generic[Small]):
    options: Options
    width: int
    source_vocabulary: int
    encoder: Side[Small] | None
    decoder: Side[Small]
    shown: tuple[Value | None, ...]  # to a host: the last layer's state after each of its three sublayers
    # From the logits to a token, in one way or the other.
    greedy: Region[Small] = Region()
    sampled: Region[Small] = Region()  # or greedy, with a penalty or bans
    follower: Region[Small] = (
        Region()
    )  # looks up the id that likeliest follows a token, for a core that drafts

    @property
    def sides(self) -> list[Side[Small]]:
        return [side for side in (self.encoder, self.decoder) if side is not None]

    def __iter__(self) -> Iterator[Small]:
        return (operation for side in self.sides for operation in side)

    @property
    def has_coda(self) -> bool:
        """Whether the decoder has layers after its steps."""
        return any(block.is_layer for block in self.decoder.after.blocks)

    @cached_property
    def makers(self) -> dict[Value, Small]:
        return {operation.result: operation for operation in self}

    @cached_property
    def readers(self) -> dict[Value, list[Small]]:
        found: dict[Value, list[Small]] = defaultdict(list)
        for operation in self:
            for value in dict.fromkeys(operation.inputs):
                found[value].append(operation)
        return found

    def rewritten(self, rule: Callable[[Small], Iterable[Other]]) -> "Program[Other]":
        encoder = self.encoder.rewritten(rule) if self.encoder else None
        decoder = self.decoder.rewritten(rule)
        return Program(self.options, self.width, self.source_vocabulary, encoder, decoder, self.shown)

    def replacing(self, changes: "dict[Small, Small]") -> "Program[Small]":
        return self.rewritten(lambda operation: [changes.get(operation, operation)])

    def with_sides(self, change: Callable[[Side[Small]], Side[Small]]) -> "Program[Small]":
        return replace(self, encoder=self.encoder and change(self.encoder), decoder=change(self.decoder))
