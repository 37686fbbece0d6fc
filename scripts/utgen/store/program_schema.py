"""`program.json`, format 3: all that the compiler decided about a core, as plain data.

Nothing here imports the compiler, so its classes can change freely. Once released, a change here is a new
format, with a step in `utgen.store.migration`.
"""

from typing import Annotated, Literal

from pydantic import Field

from utgen_golden.formats.integer_schema import Feed, Function, Keys, Scalar, Schema

Memory = Literal[
    "weights", "scales", "biases", "constants", "cache", "cache_scales", "operands", "vectors",
    "block_scales", "spills", "resident", "sums",
]  # fmt: skip
Port = Literal[
    "matrix", "operand", "source", "residual", "scale", "bias", "constants", "vector_target", "word_target",
    "scale_target", "spill_target", "block_scale", "resident", "sums",
]  # fmt: skip
Counter = Literal[
    "token", "token_group", "layer", "step", "position", "group", "row", "word", "slot", "request",
    "ring_group", "ring_word",
]  # fmt: skip
Watch = Literal[
    "moments", "maximum", "sum", "halt", "best", "draw", "reply", "exponent", "peak", "seal", "sift",
    "follower",
]  # fmt: skip
Action = Literal[
    "none", "start", "next_position", "next_step", "decode", "next_token", "claim", "next_layer", "flush",
    "admit", "release", "select", "narrow", "mark", "guess",
]  # fmt: skip
Condition = Literal[
    "always", "requested", "pending", "more_positions", "steps_left", "more_steps", "another_step", "running",
    "settled", "sampling", "last", "more_layers", "storing", "vacant", "carrying_on", "fresh", "finished",
    "shaping", "next_to_shape", "marking", "penalising", "sifting", "to_guess", "guessing", "done",
    "foreseeing", "due", "sweeping",
]  # fmt: skip


class Term(Schema):
    counter: Counter
    stride: int
    ring: int = 0
    tap: int = 0


class Strides(Schema):
    head: int
    group: int
    word: int = 0


class Address(Schema):
    base: int
    terms: list[Term] = Field(default_factory=list)
    strides: Strides | None = None
    framing: Literal["none", "continues", "ends", "each_word"] = "none"
    variant: int = 0


class Work(Schema):
    kind: Literal["work"]
    heads: int
    rows: int
    columns: int
    keys: Keys = "none"
    feed: Feed | Literal["accumulate", "sums"] = "nothing"
    shares: bool = False
    in_turn: bool = False
    tap: int = 0
    swapped: bool = False
    spilled: bool = False
    scalar: Scalar = "one"
    keeps_mean: bool = False
    scaling: Literal["none", "table", "vector", "cache"] = "none"
    function: Function = "none"
    width: Literal["activation", "operand", "byte"] = "activation"
    counted: bool = False
    packing: Literal["packed", "by_head", "key", "value"] = "packed"
    watch: list[Watch] = Field(default_factory=list)
    region: Literal["a", "b", "c", "distribution"] | None = None
    addresses: dict[Port, Address] = Field(default_factory=dict)
    delay: int = 0
    rest: int = 0
    together: bool = False
    # For people and benches:
    labels: list[str] = Field(default_factory=list)
    stage: str = ""
    activity: str = ""
    products: int = 0


class Control(Schema):
    kind: Literal["control"]
    action: Action = "none"
    condition: Condition = "always"
    expected: bool = True
    target: int | None = None
    last_layer: int = 0
    delay: int = 0


class Code(Schema):
    """The instructions, and the cycles that are neither their beats nor their delays."""

    instructions: list[Annotated[Work | Control, Field(discriminator="kind")]]
    start_cycles: int
    control_cycles: int
    drain_cycles: int


class Table(Schema):
    """From `address` on, `memory` holds that part of the operation with this label."""

    memory: Memory
    address: int
    label: str


class Constants(Schema):
    """A word of that memory. Each part is a number, or the label of the operation that has it."""

    shift: int | str
    epsilon: int | str


class ChecksumTable(Schema):
    base: int
    shift: int
    variant_bits: int
    end: int


class Window(Schema):
    """The port to external memory, and where things lie there."""

    bus_bits: int
    address_bits: int
    burst_beats: int
    buffer: int | None
    ports: int = 1
    starts: dict[Memory, int]
    image_bytes: int
    bytes: int
    checksums: dict[Memory, ChecksumTable] = Field(default_factory=dict)


class Capacity(Schema):
    """Of a general core."""

    width: int
    positions: int
    heads: int
    rows: int
    columns: int
    head_stride: int
    group_stride: int
    layers: int
    ends: int
    variants: int
    instructions: int
    modes: int
    terms: int
    operand_words: int
    vector_words: int
    resident_words: int
    pages: int
    marks: int = 0
    guesses: int = 0


class Program(Schema):
    format: Literal[3]
    rows: int
    columns: int
    host_encoder: bool
    slots: int
    requests: int
    interleaved: bool
    drafts: bool = False
    guesses: int = 0
    fingerprint: int
    has_checksums: bool
    has_interrupt: bool  # and the other registers for a processor
    has_cycles_high: bool
    has_conversations: bool = False
    has_histogram: bool = False
    # Of a general core:
    version: int = 2  # of the instruction set
    core_fingerprint: int = 0
    lacks: list[str] = Field(default_factory=list)
    depths: dict[Memory, int]
    tables: list[Table]
    constants: list[Constants]
    window: Window | None
    ring: int = 0  # positions, of a sliding window's K and V
    capacity: Capacity | None = None
    code: Code | None  # None, if only the core's Verilog has it
