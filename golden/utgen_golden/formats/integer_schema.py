"""`integer.safetensors`, format 3: the integer model as plain data, which is JSON in the file's metadata.

Values, constants and operations are each listed once and referred to by their places, so what is shared
stays shared. Nothing here imports the program's classes, so those can change freely. Once released, a change
here is a new format, with a step in `utgen.store.migration`.
"""

from enum import Enum
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, JsonValue

Keys = Literal["none", "source", "prefix", "window"]
Feed = Literal["nothing", "vector", "weights", "keys", "values", "row", "frame"]
Function = Literal["none", "relu", "exponential", "gate"]
Scalar = Literal[
    "one", "norm", "root", "step_weight", "maximum", "reciprocal", "temperature", "narrow", "restore", "peak",
    "penalty", "cutoff",
]  # fmt: skip
Kind = Literal[
    "own", "stream", "addend", "normed", "narrow", "cached", "logit", "probability", "gate", "step_weight"
]
ValueId = int
ConstantId = int
OperationId = int


def stored_name(member: Enum) -> Any:
    """A choice as it is stored. The schema refuses a name that it does not list."""
    return member.name.lower()


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Array(Schema):
    """A tensor of the file, in this `shape`. One of a single element stands for all."""

    tensor: str
    shape: list[int]


class Value(Schema):
    label: str
    size: int
    kind: Kind = "own"
    heads: int = 1
    keys: Keys = "none"
    variable: bool = False


class Table(Schema):
    rows: ConstantId
    index: Literal["none", "token", "position", "step", "distance"] = "none"


class Operation(Schema):
    result: ValueId
    feed: Feed = "nothing"
    source: ValueId | None = None
    tap: int = 0
    frame: int = 0
    swapped: bool = False
    weight: ConstantId | None = None
    block_scales: ConstantId | None = None
    cache: ValueId | None = None
    score_scale: float = 1
    scalar: Scalar = "one"
    measured: ValueId | None = None
    keeps_mean: bool = False
    gains: Table | None = None
    multiplier: ValueId | None = None
    bias: Table | None = None
    residual: ValueId | None = None
    function: Function = "none"
    decision: Literal["none", "halt", "best", "draw", "reply", "top_k", "top_p", "follower"] = "none"
    variable: ValueId | None = None
    shift: int
    epsilon: int = 0
    scale: Array | None = None
    zero_point: Array | None = None


class Block(Schema):
    operations: list[OperationId]
    is_layer: bool = False


class Side(Schema):
    label: str
    causal: bool
    max_length: int
    max_steps: int
    before: list[Block]
    step: list[Block]
    after: list[Block]
    output: list[Block]
    held: list[ValueId]
    result: ValueId
    tail: list[Block]
    repeat: list[Block]


class IntegerModel(Schema):
    format: Literal[3]
    options: dict[str, JsonValue]  # the keys of `model.toml`
    numbers: Literal["static", "dynamic"]
    weight_bits: int
    sampler: Literal["powers", "distribution"]
    width: int
    source_vocabulary: int
    values: list[Value]
    constants: list[Array]
    operations: list[Operation]
    encoder: Side | None
    decoder: Side
    shown: list[ValueId | None]
    greedy: list[Block]
    sampled: list[Block]
    follower: list[Block] = []
