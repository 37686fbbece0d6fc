"""The two kinds of instruction: work, which is one fused operation, and control."""

from dataclasses import dataclass, field
from typing import Literal

from utgen_hdl.isa.addresses import MEMORIES, Address, Counter, Memory, Port, coded_words
from utgen_hdl.isa.codes import (
    Action,
    Condition,
    Feed,
    Function,
    Keys,
    Packing,
    Region,
    Scalar,
    Scaling,
    Watch,
    Width,
)
from utgen_hdl.isa.geometry import Geometry


@dataclass(frozen=True)
class Control:
    """If `condition` is `expected`, go to `target`, or without one stay here until that changes."""

    action: Action = Action.NONE
    condition: Condition = Condition.ALWAYS
    expected: bool = True
    target: int | None = None
    last_layer: int = 0
    delay: int = 0  # idle cycles before it
    kind: Literal["control"] = "control"

    @property
    def pause(self) -> int:
        return self.delay

    @property
    def always_jumps(self) -> bool:
        return self.condition is Condition.ALWAYS and self.expected


@dataclass(frozen=True)
class Note:
    """What people and benches need to know of an instruction. It is not encoded."""

    labels: tuple[str, ...] = ()  # of its result in each layer of its loop; none if it makes nothing new
    stage: str = ""  # "encoder", "decoder" or "tail"
    activity: str = ""  # for the breakdown of cycles
    products: int = 0  # that the model needs; in attention, for each key


@dataclass(frozen=True)
class Work:
    """For each head, for each group of rows, a beat for each word of columns.

    What `accumulates` goes by words of its rows, which are keys, and by groups of its columns.
    """

    heads: int = 1
    rows: int = 1  # for each head; 0: as many as there are keys
    columns: int = 1  # likewise
    keys: Keys = Keys.NONE
    feed: Feed = Feed.NOTHING
    shares: bool = False  # whether several heads read one K or V
    in_turn: bool = False  # whether those take turns at each tile
    tap: int = 0
    swapped: bool = False
    spilled: bool = False  # whether the source comes through the bias's port
    scalar: Scalar = Scalar.ONE
    keeps_mean: bool = False  # whether the moments of its result count the mean as 0
    scaling: Scaling = Scaling.NONE
    function: Function = Function.NONE
    width: Width = Width.ACTIVATION
    counted: bool = False  # whether saturation is
    packing: Packing = Packing.PACKED
    watch: Watch = Watch.NONE
    region: Region | None = None  # where a host can read the result
    addresses: dict[Port, Address] = field(default_factory=dict)
    delay: int = 0
    rest: int = 0  # like a delay, but from each slot's own last beat, so other slots can work meanwhile
    together: bool = False  # whether the slots take turns at each tile
    note: Note = field(default=Note(), compare=False)
    kind: Literal["work"] = "work"

    @property
    def pause(self) -> int:
        """The idle cycles before it, for a slot that is alone."""
        return max(self.delay, self.rest)

    def serves_all(self, port: Port) -> bool:
        """Whether one word from external memory serves every slot."""
        if port not in self.addresses or port is Port.CONSTANTS:
            return port in self.addresses
        shared = Counter.LAYER, Counter.REQUEST  # Only one request's slots take turns at a K or V.
        return self.together and all(term.counter in shared for term in self.addresses[port].terms)

    def groups(self, geometry: Geometry, keys: int) -> int:
        """For each head."""
        return (geometry.words if self.accumulates else geometry.groups)(self.rows or keys)

    def period(self, geometry: Geometry, keys: int) -> int:
        """Beats for each group."""
        return (geometry.groups if self.accumulates else geometry.words)(self.columns or keys)

    def turns(self, group_size: int) -> int:
        """The heads that take turns at each tile."""
        return group_size if self.in_turn else 1

    def beats(self, geometry: Geometry, keys: int) -> int:
        staging = geometry.groups(keys) if self.stages else 0
        return self.heads * (self.groups(geometry, keys) * self.period(geometry, keys) + staging)

    def words_used(self, port: Port, tiles: int, geometry: Geometry, code_bits: int) -> int:
        """By a group's first `tiles`, of one of the two ports that are read at every beat."""
        if Port.BLOCK_SCALE in self.addresses:
            return coded_words(port, tiles, geometry, code_bits)
        return tiles

    def memory(self, port: Port) -> Memory:
        match port:
            case Port.MATRIX if self.reads_cache:
                return Memory.CACHE
            case Port.WORD_TARGET if self.is_cached:
                return Memory.CACHE
            case Port.SCALE if self.scaling is Scaling.CACHE:
                return Memory.CACHE_SCALES
            case Port.BIAS if self.spilled:
                return Memory.SPILLS
        return MEMORIES[port]

    @property
    def activation_ports(self) -> list[Port]:
        return [port for port in self.addresses if self.memory(port) in (Memory.OPERANDS, Memory.VECTORS)]

    @property
    def store_port(self) -> Port | None:
        """The one through which it writes external memory, where a core has that."""
        port = Port.WORD_TARGET if self.is_cached else Port.SPILL_TARGET
        return port if port in self.addresses else None

    @property
    def is_cached(self) -> bool:
        return self.packing in (Packing.KEY, Packing.VALUE)

    @property
    def reads_cache(self) -> bool:
        return self.feed in (Feed.KEYS, Feed.VALUES, Feed.ACCUMULATE)

    @property
    def accumulates(self) -> bool:
        return self.feed is Feed.ACCUMULATE

    @property
    def stages(self) -> bool:
        """Whether it sends each word of its operand through the vector stage first, from the spills."""
        return self.accumulates and self.spilled

    @property
    def passes_operand(self) -> bool:
        """Whether it is a vector pass whose source lies in the operands."""
        return self.feed is Feed.VECTOR and Port.OPERAND in self.addresses


Instruction = Work | Control
