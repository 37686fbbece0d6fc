"""Counts an instruction's beats: columns within rows within heads, with the slots outermost or innermost."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.utils import exact_log2

from utgen_golden.numbers.codes import BLOCK
from utgen_hdl.isa.addresses import TILE_PORTS, Port
from utgen_hdl.isa.codes import Keys
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import lowest, next_in_turn
from utgen_hdl.rtl.ports import Ports
from utgen_hdl.rtl.program_rom import ProgramRom

SHAPE_FIELDS = ("last_head", "shares", "keys", "rows", "columns")


def beat_layout(program: ProgramRom, max_length: int, slots: int = 1) -> data.StructLayout:
    """One tile of an instruction. `rows` and `columns` are those left, this tile's included.

    `fresh_cache` says that this head has another K or V than the one before it. With four-bit weights,
    `phase` has the low bits of the beat's number in its group.
    """
    turn = {"slot": counter(slots), "first_slot": 1, "last_slot": 1, "together": 1} if slots > 1 else {}
    return data.StructLayout(
        {
            "instruction": counter(len(program)),
            **({"phase": counter(BLOCK)} if program.modes[Port.BLOCK_SCALE] else {}),
            "head": counter(program.heads),
            "rows": range(max(max_length, program.greatest("rows")) + 1),
            "columns": range(max(max_length, program.greatest("columns")) + 1),
            **dict.fromkeys(
                ("last_head", "fresh_cache", "first_row", "last_row", "first_column", "last_column"), 1
            ),
            **turn,
        }
    )


def is_final(beat: Ports) -> Value:
    """For its slot."""
    return beat.last_column & beat.last_row & beat.last_head


def is_last_slot(beat: Ports) -> Value:
    return beat.last_slot if _has_slots(beat) else Const(1)


def opens_tile(beat: Ports) -> Value:
    return beat.first_slot | ~beat.together if _has_slots(beat) else Const(1)


def closes_tile(beat: Ports) -> Value:
    return beat.last_slot | ~beat.together if _has_slots(beat) else Const(1)


def _has_slots(beat: Ports) -> bool:
    return "slot" in beat.shape().members


def ends_word(port: Port, beat: Ports, coded: Value, geometry: Geometry) -> Value:
    """Whether a beat is the last to use its word of a port that it reads. The twin of `Work.beats_a_word`."""
    if port is Port.CONSTANTS:
        return is_final(beat)
    if port not in TILE_PORTS:
        return beat.last_column
    if "phase" not in beat.shape().members:
        return Const(1)
    bits = 1 if port is Port.MATRIX else exact_log2(geometry.block_beats)
    return ~coded | beat.last_column | Cat(Const(1, 1), beat.phase[:bits]).all()


def count_tiles(
    m: Module, beats: Ports, coming: Ports, starting: Value, keys: tuple[Value, Value], geometry: Geometry
) -> None:
    """Begin the `coming` instruction when `starting`. `keys` are the source's and the prefix's.

    Each `last` is worked out a beat ahead.
    """
    beat, seen = beats.payload, Mux(coming.keys == int(Keys.SOURCE), *keys)
    moving = beats.valid & closes_tile(beat)

    def count(name: str, size: int, stepping: Value) -> None:
        left, first, last = (getattr(beat, field) for field in (f"{name}s", f"first_{name}", f"last_{name}"))
        extent = Signal(left.shape(), name=f"all_{name}s", reset_less=True)
        single = Signal(name=f"single_{name}", reset_less=True)
        stated = getattr(coming, f"{name}s")
        fresh = Mux(stated == 0, seen, stated)
        with m.If(starting):
            m.d.sync += [extent.eq(fresh), single.eq(fresh <= size)]
            m.d.sync += [left.eq(fresh), first.eq(1), last.eq(fresh <= size)]
        with m.Elif(stepping & last):
            m.d.sync += [left.eq(extent), first.eq(1), last.eq(single)]
        with m.Elif(stepping):
            m.d.sync += [left.eq(left - size), first.eq(0), last.eq(left <= 2 * size)]

    count("column", geometry.columns, moving)
    if "phase" in beat.shape().members:
        with m.If(starting | moving):
            m.d.sync += beat.phase.eq(Mux(starting | beat.last_column, 0, beat.phase + 1))
    count("row", geometry.rows, moving & beat.last_column)


def count_heads(
    m: Module, beats: Ports, coming: Ports, current: Ports, starting: Value, group_size: int
) -> None:
    """`group_size` heads read each K and V."""
    beat, head_in_group = beats.payload, Signal(range(group_size), name="head_in_group", reset_less=True)
    with m.If(starting):
        m.d.sync += [beat.head.eq(0), beat.last_head.eq(coming.last_head == 0), head_in_group.eq(0)]
    with m.Elif(beats.valid & closes_tile(beat) & beat.last_column & beat.last_row):
        m.d.sync += [beat.head.eq(beat.head + 1), beat.last_head.eq(beat.head + 1 == current.last_head)]
        m.d.sync += head_in_group.eq(
            Mux(current.shares & (head_in_group != group_size - 1), head_in_group + 1, 0)
        )
    m.d.comb += beat.fresh_cache.eq(head_in_group == 0 if group_size > 1 else 1)


def count_slots(
    m: Module, beats: Ports, active: Value, fetching: Value, loading: Value, alone: Value | int = 0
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
