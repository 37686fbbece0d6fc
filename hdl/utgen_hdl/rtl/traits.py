"""Logic on a model's traits. Where one is a constant, what it rules out is never built."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import TypeVar, cast

from amaranth import Mux, Signal, Value

from utgen_golden.numbers import MOST_SCALE, draw_bits
from utgen_hdl.config import Config
from utgen_hdl.isa.addresses import RINGS, Port
from utgen_hdl.isa.header import LINE_BYTES, MOST_ENDS, Centring, Sliding, Trait, Traits
from utgen_hdl.memory_port import PAGE_BYTES

Fields = TypeVar("Fields", bound=tuple)

_MEAN_MULTIPLIER_BITS = 19
_MOST_CHECKSUM_SHIFT = 31


def choose(trait: Trait, then: Trait, otherwise: Trait = 0) -> Value:
    if isinstance(trait, Value):
        return Mux(trait, then, otherwise)
    return Value.cast(then if trait else otherwise)


def select(trait: Trait, values: Iterable[int], function: Callable[[int], Value]) -> Value:
    """`function(trait)`, for a trait that has one of these `values`."""
    if not isinstance(trait, Value):
        return function(trait)
    first, *others = values
    return reduce(lambda rest, value: Mux(trait == value, function(value), rest), others, function(first))


def most(trait: Trait) -> int:
    """The greatest value that it can have."""
    return (1 << len(trait)) - 1 if isinstance(trait, Value) else trait


def trait_registers(config: Config) -> Traits:
    """Of a general core, each as wide as its capacity needs. The program loader fills them."""
    assert config.window is not None
    word, own = (1 << 32) - 1, config.traits
    greatest = own._replace(
        fingerprint=word,
        image_lines=own.window_pages * PAGE_BYTES // LINE_BYTES,
        frames_line=own.window_pages * PAGE_BYTES // LINE_BYTES - 1,
        start=config.vocabulary - 1,
        opening=word,
        ends=(config.vocabulary,) * MOST_ENDS,
        one_at_a_time=1,
        keeps=1,
        rewinds=1,
        penalty=MOST_SCALE,
        bans=1,
        surplus_bits=(1 << draw_bits(config.vocabulary) - draw_bits(1)) - 1,
        centring=Centring(1, config.width, config.moments.sum_shift, (1 << _MEAN_MULTIPLIER_BITS) - 1),
        sliding=Sliding(*config.sliding),
        checksum_bases=(word,) * len(RINGS),
        checksum_shifts=tuple(0 if port is Port.CONSTANTS else _MOST_CHECKSUM_SHIFT for port in RINGS),
    )
    return _registers(greatest, "model")


def _registers(greatest: Fields, prefix: str) -> Fields:
    """A trait that is always 0 stays a constant."""
    names = getattr(greatest, "_fields", range(len(greatest)))
    registers = [
        _registers(field, f"{prefix}_{name}")
        if isinstance(field, tuple)
        else field and Signal(range(field + 1), name=f"{prefix}_{name}", reset_less=True)
        for name, field in zip(names, greatest, strict=True)
    ]
    return cast(Fields, getattr(type(greatest), "_make", tuple)(registers))
