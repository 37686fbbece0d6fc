"""The two kinds of instruction: work, which is one fused operation, and control.

A stored core holds these. So a field that is added needs a default, and a number never changes its meaning.
"""

from dataclasses import dataclass, field
from enum import IntEnum, IntFlag
from typing import Literal

from utgen_golden.ir.fused import Feed, Scalar
from utgen_golden.ir.operations import Function
from utgen_golden.ir.values import Keys
from utgen_hdl.isa.addresses import Address, Counter, Memory, Port
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.rtl.ports import Region


class Action(IntEnum):
    """What a control instruction does, whichever way it then goes."""

    NONE = 0
    START = 1
    NEXT_POSITION = 2  # of the source; after the last comes the first
    NEXT_STEP = 3
    DECODE = 4  # leave the source for the decoder's first position
    NEXT_TOKEN = 5
    CLAIM = 6  # reserve the reply's register for this position's token
    NEXT_LAYER = 7  # after the last comes the first
    FLUSH = 8  # send whatever is waiting to fill a burst
    # With several slots:
    ADMIT = 9  # put waiting positions into free slots; every occupied slot is then active
    RELEASE = 10  # free those that have no steps left, or whose reply is over
    SELECT = 11  # make those occupied slots active that would not branch, and branch only if there are none
    NARROW = 12  # the same, of the active slots


class Condition(IntEnum):
    """What a control instruction tests, before its action."""

    ALWAYS = 0
    REQUESTED = 1  # a whole, good request has come in
    PENDING = 2  # the last token has not been taken
    MORE_POSITIONS = 3  # the request goes on after this position
    STEPS_LEFT = 4  # this step is within the limit
    MORE_STEPS = 5  # so is the next
    ANOTHER_STEP = 6  # and some position still runs
    RUNNING = 7
    SETTLED = 8  # this position halted before the last step, so its K and V stand
    SAMPLING = 9
    LAST = 10  # the token ends the reply
    MORE_LAYERS = 11
    STORING = 12  # external memory has not answered every write
    # With several slots:
    VACANT = 13  # a position can be admitted
    CARRYING_ON = 14  # some request is open, and no other can start
    FRESH = 15  # this slot is at its first step
    FINISHED = 16  # it has just taken its last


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


class Scaling(IntEnum):
    """Where each element's scale comes from."""

    NONE = 0
    TABLE = 1
    VECTOR = 2  # through the residual's port
    CACHE = 3


class Width(IntEnum):
    """What the result saturates to."""

    ACTIVATION = 0
    OPERAND = 1
    BYTE = 2


class Packing(IntEnum):
    """How groups fill the words of `Port.WORD_TARGET`."""

    PACKED = 0  # one after another
    BY_HEAD = 1  # each head starts a word
    KEY = 2  # likewise, in one row of the cache's tiles
    VALUE = 3  # a tile for each group, in one column


class Watch(IntFlag):
    """The units that take note of the result as it goes by."""

    NONE = 0
    MOMENTS = 1
    MAXIMUM = 2
    SUM = 4
    HALT = 8
    BEST = 16
    DRAW = 32
    REPLY = 64
    EXPONENT = 128
    PEAK = 256
    SEAL = 512  # the instruction's constants must be the core's fingerprint


@dataclass(frozen=True)
class Note:
    """What people and benches need to know of an instruction. It is not encoded."""

    labels: tuple[str, ...] = ()  # of its result in each layer of its loop; none if it makes nothing new
    stage: str = ""  # "encoder", "decoder" or "tail"
    activity: str = ""  # for the breakdown of cycles
    products: int = 0  # that the model needs; in attention, for each key


@dataclass(frozen=True)
class Work:
    """For each head, for each group of rows, a beat for each word of columns."""

    heads: int = 1
    rows: int = 1  # for each head; 0: as many as there are keys
    columns: int = 1  # likewise
    keys: Keys = Keys.NONE
    feed: Feed = Feed.NOTHING
    shares: bool = False  # whether several heads read one K or V
    tap: int = 0
    swapped: bool = False
    spilled: bool = False  # whether the source comes through the bias's port
    scalar: Scalar = Scalar.ONE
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
        return self.together and all(term.counter is Counter.LAYER for term in self.addresses[port].terms)

    def groups(self, geometry: Geometry, keys: int) -> int:
        """For each head."""
        return geometry.groups(self.rows or keys)

    def period(self, geometry: Geometry, keys: int) -> int:
        """Beats for each group."""
        return geometry.words(self.columns or keys)

    def beats(self, geometry: Geometry, keys: int) -> int:
        return self.heads * self.groups(geometry, keys) * self.period(geometry, keys)

    def beats_a_word(self, port: Port, geometry: Geometry) -> int:
        """Of the two ports that are read at every beat. Each group starts a word."""
        if port is Port.BLOCK_SCALE:
            return geometry.block_beats
        return 2 if Port.BLOCK_SCALE in self.addresses else 1

    def memory(self, port: Port) -> Memory:
        return {
            Port.MATRIX: Memory.CACHE if self.reads_cache else Memory.WEIGHTS,
            Port.OPERAND: Memory.OPERANDS,
            Port.SCALE: Memory.CACHE_SCALES if self.scaling is Scaling.CACHE else Memory.SCALES,
            Port.BIAS: Memory.SPILLS if self.spilled else Memory.BIASES,
            Port.CONSTANTS: Memory.CONSTANTS,
            Port.WORD_TARGET: Memory.CACHE if self.is_cached else Memory.OPERANDS,
            Port.SCALE_TARGET: Memory.CACHE_SCALES,
            Port.SPILL_TARGET: Memory.SPILLS,
            Port.BLOCK_SCALE: Memory.BLOCK_SCALES,
            Port.RESIDENT: Memory.RESIDENT,
        }.get(port, Memory.VECTORS)

    @property
    def is_cached(self) -> bool:
        return self.packing in (Packing.KEY, Packing.VALUE)

    @property
    def reads_cache(self) -> bool:
        return self.feed in (Feed.KEYS, Feed.VALUES)


Instruction = Work | Control
