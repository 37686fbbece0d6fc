"""With external memory: where each attention's weights lie, and whether its heads take turns."""

from dataclasses import dataclass, replace
from functools import cached_property

from utgen_golden.ir.fused import Feed, Fused
from utgen_golden.ir.program import Program
from utgen_golden.ir.values import Keys, Value
from utgen_hdl.config import MOST_TURNS, MOST_WEIGHTS_ON_CHIP, Slots
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.header import Capacity

_ROOM = 16  # times the model's longest vector


@dataclass(frozen=True, eq=False)
class Attention:
    """Its `operations` go from the product with K to that with V. What they hand on lies in `memory`.

    So many heads take `turns` at each tile, which is then fetched once.
    """

    operations: tuple[Fused, ...]
    memory: Memory
    turns: int
    geometry: Geometry

    @property
    def vectors(self) -> list[Value]:
        """The scores, their powers and, with dynamic numbers, those times V's scales."""
        return [operation.result for operation in self.operations[:-1]]

    @property
    def lets_slots_share(self) -> bool:
        """Whether slots can take turns at its tiles, as they cannot beside heads that do, or staging."""
        return self.turns == 1 and self.memory is not Memory.SPILLS

    @cached_property
    def staged(self) -> Value:
        """The one word of each head's spilled weights that is on chip."""
        weights = self.vectors[-1]
        return replace(weights, size=weights.heads * self.geometry.columns)


def plan_attentions(
    program: Program[Fused],
    geometry: Geometry,
    keys: dict[Keys, int],
    slots: Slots,
    capacity: Capacity | None,
) -> dict[Value, Attention]:
    """By the result of each of their operations. The room on chip follows the model, and not its context."""
    longest = max(operation.result.size for operation in program if operation not in program.decoder.output)
    found: dict[Value, Attention] = {}
    for product in (operation for operation in program if operation.feed is Feed.VALUES):
        chain = [product]
        while chain[0].feed is not Feed.KEYS:
            assert chain[0].source is not None
            chain.insert(0, program.makers[chain[0].source])
        assert product.cache is not None
        heads, most = product.result.heads, keys[product.keys]
        turns = heads // product.cache.heads
        room = geometry.words(min(_ROOM * longest, MOST_WEIGHTS_ON_CHIP))
        if capacity:  # The queries or the contexts lie beside them, and so may the layer's input.
            beside = max(heads * geometry.words(product.cache.head_size), geometry.words(capacity.width))
            room = capacity.operand_words // slots.count - 2 * beside - 2 * turns
            turns = turns if turns <= MOST_TURNS else 1
        if heads * most <= longest:
            memory = Memory.VECTORS
        else:
            memory = Memory.OPERANDS if heads * geometry.words(most) <= room else Memory.SPILLS
        attention = Attention(tuple(chain), memory, turns, geometry)
        found |= {operation.result: attention for operation in chain}
    return found
