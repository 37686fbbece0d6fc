"""Counts an instruction's beats: columns within rows within heads, with the slots outermost or innermost."""

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import data
from amaranth.utils import exact_log2

from utgen_golden.numbers.codes import BLOCK
from utgen_hdl.isa.addresses import TILE_PORTS, Port
from utgen_hdl.isa.codes import Keys
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.header import Trait
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import Stream, lowest, next_in_turn
from utgen_hdl.rtl.program.store import ProgramStore
from utgen_hdl.rtl.traits import most

SHAPE_FIELDS = ("last_head", "shares", "keys", "rows", "columns")


def beat_layout(program: ProgramStore, max_length: int, slots: int = 1) -> data.StructLayout:
    """One tile of an instruction. `rows` and `columns` are those left, this tile's included.

    `fresh_cache` says that this head has another K or V than the one before it. With four-bit weights,
    `phase` has the low bits of the beat's number in its group.
    """
    members: dict[str, Shape | range | int] = {
        "instruction": counter(len(program)),
        "head": counter(program.heads),
        "rows": range(max(max_length, program.greatest("rows")) + 1),
        "columns": range(max(max_length, program.greatest("columns")) + 1),
        "last_head": 1,
        "fresh_cache": 1,
        "first_row": 1,
        "last_row": 1,
        "first_column": 1,
        "last_column": 1,
    }
    if program.has(f"{Port.BLOCK_SCALE}_used"):
        members["phase"] = counter(BLOCK)
    if slots > 1:
        members |= {"slot": counter(slots), "first_slot": 1, "last_slot": 1, "together": 1}
    return data.StructLayout(members)


def is_final(beat: data.View) -> Value:
    """For its slot."""
    return beat.last_column & beat.last_row & beat.last_head


def is_last_slot(beat: data.View) -> Value:
    return beat.last_slot if _has_slots(beat) else Const(1)


def opens_tile(beat: data.View) -> Value:
    return beat.first_slot | ~beat.together if _has_slots(beat) else Const(1)


def closes_tile(beat: data.View) -> Value:
    return beat.last_slot | ~beat.together if _has_slots(beat) else Const(1)


def _has_slots(beat: data.View) -> bool:
    return "slot" in beat.shape().members


def ends_word(port: Port, beat: data.View, coded: Value, geometry: Geometry) -> Value:
    """Whether a beat is the last to use its word of a port that it reads. The twin of `Work.beats_a_word`."""
    if port is Port.CONSTANTS:
        return is_final(beat)
    if port not in TILE_PORTS:
        return beat.last_column
    if "phase" not in beat.shape().members:
        return Const(1)
    bits = 1 if port is Port.MATRIX else exact_log2(geometry.block_beats)
    return ~coded | beat.last_column | Cat(Const(1, 1), beat.phase[:bits]).all()


def keys_seen(instruction: data.View, source: Value, prefix: Value, window: Value | None = None) -> Value:
    own = prefix if window is None else Mux(instruction["keys"] == Keys.WINDOW, window, prefix)
    return Mux(instruction["keys"] == Keys.SOURCE, source, own)


def count_tiles(
    m: Module, beats: Stream[data.View], coming: data.View, starting: Value, keys: Value, geometry: Geometry
) -> None:
    """Begin the `coming` instruction when `starting`. Each `last` is worked out a beat ahead."""
    beat = beats.payload
    moving = beats.valid & closes_tile(beat)

    def count(
        name: str, stated: Value, size: int, stepping: Value, left: Value, first: Value, last: Value
    ) -> None:
        extent = Signal(left.shape(), name=f"all_{name}s", reset_less=True)
        single = Signal(name=f"single_{name}", reset_less=True)
        fresh = Mux(stated == 0, keys, stated)
        with m.If(starting):
            m.d.sync += [extent.eq(fresh), single.eq(fresh <= size)]
            m.d.sync += [left.eq(fresh), first.eq(1), last.eq(fresh <= size)]
        with m.Elif(stepping & last):
            m.d.sync += [left.eq(extent), first.eq(1), last.eq(single)]
        with m.Elif(stepping):
            m.d.sync += [left.eq(left - size), first.eq(0), last.eq(left <= 2 * size)]

    count(
        "column", coming.columns, geometry.columns, moving, beat.columns, beat.first_column, beat.last_column
    )
    count(
        "row", coming.rows, geometry.rows, moving & beat.last_column, beat.rows, beat.first_row, beat.last_row
    )
    if "phase" in beat.shape().members:
        with m.If(starting | moving):
            m.d.sync += beat.phase.eq(Mux(starting | beat.last_column, 0, beat.phase + 1))


def count_heads(
    m: Module,
    beats: Stream[data.View],
    coming: data.View,
    current: data.View,
    starting: Value,
    group_size: Trait,
) -> None:
    """`group_size` heads read each K and V."""
    beat, head_in_group = (
        beats.payload,
        Signal(range(most(group_size)), name="head_in_group", reset_less=True),
    )
    with m.If(starting):
        m.d.sync += [beat.head.eq(0), beat.last_head.eq(coming.last_head == 0), head_in_group.eq(0)]
    with m.Elif(beats.valid & closes_tile(beat) & beat.last_column & beat.last_row):
        m.d.sync += [beat.head.eq(beat.head + 1), beat.last_head.eq(beat.head + 1 == current.last_head)]
        m.d.sync += head_in_group.eq(
            Mux(current.shares & (head_in_group != group_size - 1), head_in_group + 1, 0)
        )
    m.d.comb += beat.fresh_cache.eq(head_in_group == 0 if most(group_size) > 1 else 1)


def count_slots(
    m: Module,
    beats: Stream[data.View],
    active: Value,
    fetching: Value,
    loading: Value,
    alone: Value | int = 0,
) -> Value:
    """Give each `active` slot its turn, or if one stands `alone` for all, only that. Gives the next slot."""
    beat = beats.payload
    following = Signal.like(beat.slot, name="following_slot")
    with m.If(fetching):
        m.d.sync += following.eq(lowest(active))
    with m.Elif(loading | (beats.valid & (beat.together | is_final(beat)))):
        m.d.sync += [
            following.eq(next_in_turn(active, following)),
            beat.slot.eq(following),
            beat.first_slot.eq(loading | beat.last_slot),
            beat.last_slot.eq(alone | ~(active >> following)[1:].any()),
        ]
    return following
