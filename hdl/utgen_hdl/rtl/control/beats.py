"""Counts an instruction's beats: columns within rows within heads.

The slots are outermost or innermost, and so are the heads that share a K or V.
"""

from functools import partial

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import data
from amaranth.utils import exact_log2

from utgen_golden.numbers import WEIGHT_BITS
from utgen_golden.numbers.codes import BLOCK, CODEBOOKS
from utgen_hdl.isa.addresses import TILE_PORTS, Port
from utgen_hdl.isa.codes import Feed, Keys
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.header import Trait
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import Stream, lowest, next_in_turn
from utgen_hdl.rtl.program.store import ProgramStore
from utgen_hdl.rtl.traits import most, select

SHAPE_FIELDS = ("last_head", "shares", "in_turn", "keys", "rows", "columns")
_PLACE_BITS = exact_log2(WEIGHT_BITS)  # of a bit's place in a byte


def beat_layout(program: ProgramStore, max_length: int, slots: int = 1, banks: int = 0) -> data.StructLayout:
    """One tile of an instruction. `rows` and `columns` are those left, this tile's included.

    `fresh_cache` says that this head has another K or V than the one before it. Where weights are codes,
    `phase` has the low bits of the beat's number in its group. Given `banks`, a beat may be `staging` one of
    an operand's, before the tile.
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
    if program.has("in_turn"):
        members |= {"first_turn": 1, "last_turn": 1}
    if program.uses("feed", Feed.ACCUMULATE):
        members["accumulates"] = 1
    if banks:
        members |= {"staging": 1, "bank": counter(banks)}
    if slots > 1:
        members |= {"slot": counter(slots), "first_slot": 1, "last_slot": 1, "together": 1}
    return data.StructLayout(members)


def flag(beat: data.View, name: str) -> Value:
    """A core that has no such bit takes every turn at once, and neither accumulates nor stages."""
    return beat[name] if name in beat.shape().members else Const(name.endswith("_turn"), 1)


def is_final(beat: data.View) -> Value:
    """For its slot."""
    return _also(beat.last_column & beat.last_row & beat.last_head, beat, unless="staging")


def yields(beat: data.View) -> Value:
    """Whether it sends a group through the vector stage."""
    ends_sums = _also(beat.last_column, beat, unless="accumulates")
    return ends_sums | beat.staging if "staging" in beat.shape().members else ends_sums


def _also(holds: Value, beat: data.View, *, when: str = "", unless: str = "") -> Value:
    """And the beat's flags, of those that it has."""
    members = beat.shape().members
    holds = holds & beat[when] if when in members else holds
    return holds & ~beat[unless] if unless in members else holds


def is_last_slot(beat: data.View) -> Value:
    return beat.last_slot if _has_slots(beat) else Const(1)


def opens_tile(beat: data.View) -> Value:
    """For its head."""
    return _also(beat.first_slot | ~beat.together if _has_slots(beat) else Const(1), beat, unless="staging")


def closes_tile(beat: data.View) -> Value:
    is_last = beat.last_slot | ~beat.together if _has_slots(beat) else Const(1)
    return _also(is_last, beat, when="last_turn", unless="staging")


def _has_slots(beat: data.View) -> bool:
    return "slot" in beat.shape().members


def ends_word(port: Port, beat: data.View, coded: Value, geometry: Geometry, code_bits: Trait) -> Value:
    """Whether a beat is the last to use its word of a port that it reads. The twin of `Work.words_used`."""
    if port is Port.CONSTANTS:
        return is_final(beat)
    if port not in TILE_PORTS:
        return _also(yields(beat), beat, when="last_turn" if port is Port.SCALE else "")
    is_last = _also(Const(1), beat, when="last_turn")
    if "phase" not in beat.shape().members:
        return is_last
    if port is Port.MATRIX:
        is_spent = select(code_bits, CODEBOOKS, lambda bits: _bits_above(beat, bits).matches(*range(bits)))
    else:
        is_spent = Cat(Const(1, 1), beat.phase[: exact_log2(geometry.block_beats)]).all()
    return is_last & (~coded | beat.last_column | is_spent)


def bits_above(beat: data.View, code_bits: Trait) -> Value:
    """Those that the beat's code leaves of the byte in which it ends."""
    return select(code_bits, CODEBOOKS, partial(_bits_above, beat))


def _bits_above(beat: data.View, bits: int) -> Value:
    """As logic and not as a product, which would take carry chains."""
    phase = beat.phase[:_PLACE_BITS]
    above = [-(number + 1) * bits % WEIGHT_BITS for number in range(WEIGHT_BITS)]
    ones = ([number for number, count in enumerate(above) if count >> bit & 1] for bit in range(_PLACE_BITS))
    return Cat(phase.matches(*numbers) if numbers else Const(0, 1) for numbers in ones)


def keys_seen(instruction: data.View, source: Value, prefix: Value, window: Value | None = None) -> Value:
    own = prefix if window is None else Mux(instruction["keys"] == Keys.WINDOW, window, prefix)
    return Mux(instruction["keys"] == Keys.SOURCE, source, own)


def count_tiles(
    m: Module, beats: Stream[data.View], coming: data.View, starting: Value, keys: Value, geometry: Geometry
) -> None:
    """Begin the `coming` instruction when `starting`. Each `last` is worked out a beat ahead."""
    beat, rows, columns = beats.payload, geometry.rows, geometry.columns
    next_column, next_row = Signal(name="next_column"), Signal(name="next_row")
    m.d.comb += [next_column.eq(beats.valid & closes_tile(beat)), next_row.eq(next_column & beat.last_column)]
    accumulates: Value = Const(0)
    will_accumulate: Value = Const(0)
    if "accumulates" in beat.shape().members:
        accumulates, will_accumulate = Signal(name="accumulating"), coming.feed == Feed.ACCUMULATE
        m.d.comb += accumulates.eq(beat.accumulates)
        with m.If(starting):
            m.d.sync += beat.accumulates.eq(will_accumulate)

    def count(name: str, size: int, turned_size: int, stepping: Value, wrapping: Value) -> None:
        left, first, last = beat[f"{name}s"], beat[f"first_{name}"], beat[f"last_{name}"]
        extent = Signal(left.shape(), name=f"all_{name}s", reset_less=True)
        single = Signal(name=f"single_{name}", reset_less=True)
        fresh = Mux(coming[f"{name}s"] == 0, keys, coming[f"{name}s"])
        is_single, is_next_last, rest = fresh <= size, left <= 2 * size, left - size
        if turned_size != size and not isinstance(accumulates, Const):
            is_single = Mux(will_accumulate, fresh <= turned_size, is_single)
            is_next_last = Mux(accumulates, left <= 2 * turned_size, is_next_last)
            rest = left - Mux(accumulates, turned_size, size)
        with m.If(starting):
            m.d.sync += [extent.eq(fresh), single.eq(is_single)]
            m.d.sync += [left.eq(fresh), first.eq(1), last.eq(is_single)]
        with m.Elif(wrapping):
            m.d.sync += [left.eq(extent), first.eq(1), last.eq(single)]
        with m.Elif(stepping):
            m.d.sync += [left.eq(rest), first.eq(0), last.eq(is_next_last)]

    count("column", columns, rows, next_column, next_row)
    count("row", rows, columns, next_row, next_row & beat.last_row)
    if "phase" in beat.shape().members:
        with m.If(starting | next_column):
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
    has_turns = "last_turn" in beat.shape().members
    ends_head = closes_tile(beat) & beat.last_column & beat.last_row
    next_head = Signal()
    m.d.comb += next_head.eq(beats.valid & (ends_head | current.in_turn if has_turns else ends_head))
    turning_back = Signal()  # to the first head that shares this K or V, for its next tile
    if has_turns:
        m.d.comb += turning_back.eq(beat.last_turn & ~ends_head)
    with m.If(starting):
        m.d.sync += [beat.head.eq(0), beat.last_head.eq(coming.last_head == 0), head_in_group.eq(0)]
        if has_turns:
            m.d.sync += [beat.first_turn.eq(1), beat.last_turn.eq(~coming.in_turn)]
    with m.Elif(next_head):
        m.d.sync += [beat.head.eq(beat.head + 1), beat.last_head.eq(beat.head + 1 == current.last_head)]
        m.d.sync += head_in_group.eq(
            Mux(current.shares & (head_in_group != group_size - 1), head_in_group + 1, 0)
        )
        if has_turns:
            is_next_last = ~current.in_turn | (head_in_group + 2 == group_size)
            m.d.sync += [beat.first_turn.eq(beat.last_turn), beat.last_turn.eq(is_next_last)]
            with m.If(turning_back):
                m.d.sync += [beat.head.eq(beat.head - head_in_group), beat.last_head.eq(0)]
    m.d.comb += beat.fresh_cache.eq(head_in_group == 0 if most(group_size) > 1 else 1)


def count_staging(
    m: Module, beats: Stream[data.View], coming: data.View, starting: Value, geometry: Geometry, rest: int
) -> Value:
    """Before each word of keys, a beat for each of its groups and heads. Gives whether the `rest` is over."""
    beat, stages = beats.payload, Signal(name="stages", reset_less=True)
    left, staged = Signal(range(rest + 1), name="staging_rest"), Signal(init=1, name="staged")
    will_stage = (coming.feed == Feed.ACCUMULATE) & coming.spilled
    keys = beat.rows[: geometry.columns.bit_length()]
    ends_keys = beat.last_row & (keys <= (beat.bank + 1).shift_left(geometry.row_levels))
    with m.If(~staged):
        m.d.sync += [left.eq(left - 1), staged.eq(left == 1)]
    with m.If(starting):
        m.d.sync += [stages.eq(will_stage), beat.staging.eq(will_stage), beat.bank.eq(0)]
    with m.Elif(beats.valid & closes_tile(beat) & beat.last_column):
        m.d.sync += [beat.staging.eq(stages), beat.bank.eq(0)]
    with m.Elif(beats.valid & beat.staging & flag(beat, "last_turn")):
        m.d.sync += beat.bank.eq(beat.bank + 1)
        with m.If(ends_keys | (beat.bank == geometry.banks - 1)):
            m.d.sync += [beat.staging.eq(0), left.eq(rest), staged.eq(0)]
    return staged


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
