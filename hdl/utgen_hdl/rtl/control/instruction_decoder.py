"""Turns each beat into what the datapath needs for it: addresses, masks and options."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.isa.addresses import TILE_PORTS, Port
from utgen_hdl.isa.codes import Feed, Keys, Packing, Scaling
from utgen_hdl.isa.timing import DECODER_LATENCY, LOOKUP_LATENCY
from utgen_hdl.rtl.commands import Commands
from utgen_hdl.rtl.control.addressing import Addressing, Fields
from utgen_hdl.rtl.control.beats import bits_above, closes_tile, ends_word, flag, opens_tile, yields
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import Stream, flow, register, valid_after
from utgen_hdl.rtl.slots import slot_fields


class InstructionDecoder(wiring.Component):
    """Gives a `tile` for each beat, and a `group` for the last beat of each group of rows.

    `place` is sampled in the cycle after a beat, and must have stood for 2 cycles before the beat. With
    several slots, it comes with `token` and `length` a cycle before each beat.
    """

    beat: Stream[data.View]
    place: data.View
    token: Signal
    length: Signal
    tile: data.View
    group: Stream[data.View]

    def __init__(self, commands: Commands, beat: data.StructLayout) -> None:
        self._commands, self._geometry = commands, commands.geometry
        self.latency = DECODER_LATENCY + (LOOKUP_LATENCY if commands.ram else 0)
        super().__init__(
            {
                "beat": In(flow(beat)),
                "place": In(commands.place),
                "token": In(counter(commands.tokens)),
                "length": In(commands.place["prefix"].shape),
                "tile": Out(commands.tile),
                "group": Out(flow(commands.group)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # Cycle 1 has the instruction's fields, cycle 2 the parts of each address, and cycle 3 their sum.
        fields = Fields(m, self._commands.program, self.beat.payload)
        beat = register(m, self.beat.payload, "beat_at_1", fields.latency)
        valid = valid_after(m, self.beat.valid, "valid_at_1", fields.latency)
        early = fields.latency + (1 if self._commands.slots.several else -1)
        self._place = register(m, self.place, "place_at_1", early)
        self._token = register(m, self.token, "token_at_1", early)
        self._length = register(m, self.length, "length_at_1", early)
        self._address(m, fields, beat, valid)
        self._describe_tile(m, fields, beat, valid)
        self._describe_group(m, fields, beat)
        self._choose_options(m, fields)
        m.d.comb += self.group.valid.eq(valid_after(m, valid & yields(beat), "group_valid_at_3", 2))
        return m

    def _address(self, m: Module, fields: Fields, beat: data.View, valid: Signal) -> None:
        reads, writes = self.group.payload.reads, self.group.payload.writes
        addressing = Addressing(fields, beat, valid, self.place, self.token, self._geometry)
        group, tile_word, group_bank = addressing.count_groups(1 << len(self.place.position))
        partner, code_bits = group, self._commands.traits.code_bits
        if self._geometry.rows == 1 and fields.program.has("swapped"):  # Then a pair is two groups.
            partner = group ^ register(m, fields["swapped"], "swapped_at_2")
        operand, word, bank = self._count_operand(m, fields, beat, valid, tile_word, group_bank)
        first_word = addressing.drive(self.tile.operand, Port.OPERAND, operand)
        if self._commands.keeps_sums:  # Any other product has its slot's word.
            slot = register(m, beat.slot, "slot_at_2") if self._commands.slots.interleaved else Const(0)
            addressing.drive(self.tile.sums, Port.SUMS, slot)
        addressing.drive(reads.source, Port.SOURCE, partner)
        addressing.drive(reads.residual, Port.RESIDUAL, group)
        if self._commands.streams:  # Then the other reads are from rings, in order.
            addressing.drive(writes.spill_target, Port.SPILL_TARGET, group)
            if self._commands.has_resident:
                offset = addressing.count_tiles(Port.MATRIX, len(self.tile.resident), tile_word, code_bits)
                addressing.drive(self.tile.resident, Port.RESIDENT, offset)
        else:
            for port in TILE_PORTS if self._commands.formats.has_codes else [Port.MATRIX]:
                address = self.tile[port]
                addressing.drive(
                    address, port, addressing.count_tiles(port, len(address), tile_word, code_bits)
                )
            addressing.drive(reads.scale, Port.SCALE, group)
            addressing.drive(reads.bias, Port.BIAS, group)
            addressing.drive(reads.constants, Port.CONSTANTS, Const(0))
        addressing.drive(writes.vector_target, Port.VECTOR_TARGET, group)
        addressing.drive(writes.word_target, Port.WORD_TARGET, word)
        m.d.comb += writes.bank.eq(register(m, bank, "bank_at_3"))
        if self._commands.formats.dynamic:
            addressing.drive(writes.scale_target, Port.SCALE_TARGET, register(m, beat.head, "head_at_2"))
            m.d.comb += self.tile.first_word.eq(register(m, first_word, "first_word_at_3"))

    def _count_operand(
        self, m: Module, fields: Fields, beat: data.View, valid: Value, word: Value, bank: Value
    ) -> tuple[Value, Value, Value]:
        """The operand's word, and the target's word and bank. A staged operand has a word for each head."""
        operand: Value = self._count_words(m, fields, beat, valid & opens_tile(beat))
        follows_target = self._passes_operand(fields)
        if self._commands.stages:
            stages = beat.accumulates & fields["spilled"]
            staged = register(m, stages, "stages_at_2")
            word = Mux(staged, register(m, beat.head, "staged_word_at_2"), word)
            bank = Mux(staged, register(m, beat.bank, "staged_bank_at_2"), bank)
            follows_target |= stages
        if not isinstance(follows_target, Const):
            operand = Mux(register(m, follows_target, "follows_target_at_2"), word, operand)
        return operand, word, bank

    def _passes_operand(self, fields: Fields) -> Value:
        if not self._commands.passes_operands:
            return Const(0, 1)
        return fields.is_one_of("feed", Feed.VECTOR) & fields.uses_port(Port.OPERAND)

    def _count_words(self, m: Module, fields: Fields, beat: data.View, valid: Value) -> Signal:
        """Every group reads the same operand, but in attention each head has its own."""
        word = Signal(len(self.tile.operand), reset_less=True)
        head_word = Signal(len(self.tile.operand), reset_less=True)
        next_head = Mux(fields.is_one_of("feed", Feed.KEYS, Feed.VALUES) & (beat.head != 0), word + 1, 0)
        with m.If(valid & beat.first_column & beat.first_row):
            m.d.sync += [word.eq(next_head), head_word.eq(next_head)]
        with m.Elif(valid):
            m.d.sync += word.eq(Mux(beat.first_column, head_word, word + 1))
        if self._commands.keeps_sums:  # Each tile of a word of keys has the same words, one for each head.
            first_turn = flag(beat, "first_turn")
            following = Mux(beat.first_column & beat.first_row & (beat.head == 0), 0, word + 1)
            with m.If(valid & beat.accumulates):
                m.d.sync += word.eq(Mux(first_turn & ~beat.first_column, head_word, following))
                m.d.sync += head_word.eq(Mux(first_turn & beat.first_column, following, head_word))
        return word

    def _describe_tile(self, m: Module, fields: Fields, beat: data.View, valid: Value) -> None:
        """A tile between beats has no columns, so it leaves the sums as they are."""
        cached, geometry = fields.is_one_of("feed", Feed.KEYS, Feed.VALUES, Feed.ACCUMULATE), self._geometry
        first, columns, last = beat.first_column, beat.columns, beat.last_column
        if self._commands.keeps_sums:  # Their columns are keys, and what only takes them has none.
            first = Mux(beat.accumulates, beat.first_row, first)
            columns = Mux(beat.accumulates, beat.rows, columns)
            last = Mux(beat.accumulates, beat.last_row, last)
            valid = valid & ~flag(beat, "staging") & ~fields.is_one_of("feed", Feed.SUMS)
            _give(m, self.tile.beat, "tile", accumulates=beat.accumulates)
        if self._commands.has_resident:  # Whatever else comes through the ring, as K and V do.
            resident, streamed = (valid & fields.uses_port(port) for port in (Port.RESIDENT, Port.MATRIX))
            cached = streamed | ~resident
            _give(m, self.tile.beat, "tile", fills=resident & streamed)
        _give(
            m,
            self.tile.beat,
            "tile",
            first=valid & first,
            cached=cached,
            row=self._token[: geometry.row_levels],
        )
        if self._commands.slots.interleaved:
            _give(m, self.tile.beat, "tile", slot=beat.slot)
        m.d.comb += self.tile.beat.mask.eq(
            _mask(m, "column", Mux(valid, columns, 0), last | ~valid, geometry.columns)
        )
        if self._commands.formats.has_codes:
            self._describe_code(m, beat, valid & fields.uses_port(Port.BLOCK_SCALE))

    def _describe_code(self, m: Module, beat: data.View, coded: Value) -> None:
        bits = self._commands.traits.code_bits
        _give(
            m,
            self.tile.beat.code,
            "code",
            used=coded,
            bits_above=Mux(coded, bits_above(beat, bits), 0),
            ends_byte=coded & closes_tile(beat) & ends_word(Port.MATRIX, beat, coded, self._geometry, bits),
        )

    def _describe_group(self, m: Module, fields: Fields, beat: data.View) -> None:
        group, place, slots = self.group.payload, self._place, self._commands.slots
        whose = {name: place[name] for name in slot_fields(slots)}
        last = beat.last_row & ~flag(beat, "accumulates")  # A staged group is whole, and ends nothing.
        to_cache = fields.is_one_of("packing", Packing.KEY, Packing.VALUE)
        _give(
            m,
            group.choice,
            "choice",
            scalar=fields["scalar"],
            is_row=fields.is_one_of("feed", Feed.ROW),
            cached_scales=fields.is_one_of("scaling", Scaling.CACHE),
        )
        _give(
            m,
            group.tag,
            "tag",
            watch=fields["watch"],
            head=beat.head,
            first=beat.first_row,
            last=last,
            begins=beat.first_row & (beat.head == 0),
            ends=last & beat.last_head,
            **whose,
        )
        real = _mask(m, "row", beat.rows, last, self._geometry.rows)
        m.d.comb += group.tag.mask.eq(
            real & self._in_window(m, fields, beat) if self._commands.slides else real
        )
        _give(
            m,
            group.writes,
            "write",
            to_vectors=fields.uses_port(Port.VECTOR_TARGET),
            to_operands=fields.uses_port(Port.WORD_TARGET) & ~to_cache,
            to_cache=to_cache,
            is_value=fields.is_one_of("packing", Packing.VALUE),
            row=place.position[: self._geometry.row_levels],
            column=place.column,
            published=fields["published"] & place.shown if slots.several else fields["published"],
            region=fields["region"],
        )
        if self._commands.passes_operands:
            _give(m, group.choice, "choice", from_operands=self._passes_operand(fields))
        if fields.program.has("keeps_mean"):
            _give(m, group.choice, "choice", keeps_mean=fields["keeps_mean"])
        if self._commands.streams:
            _give(m, group.choice, "choice", spilled=fields["spilled"])
            _give(m, group.writes, "write", to_spills=fields.uses_port(Port.SPILL_TARGET))
        where = {"side": place.decoding, "step": place.step, "layer": place.layer, "position": place.position}
        _give(m, group.origin, "origin", instruction=beat.instruction, **where, **whose)

    def _in_window(self, m: Module, fields: Fields, beat: data.View) -> Value:
        """A bit for each row, in cycle 3. A few keys of a ring are too old, or are of later slots."""
        place, (window, ring) = self._place, self._commands.traits.sliding
        own = place.ring_position + beat.rows - place.ring_keys  # the row that has the query's own key
        newest = register(m, own, "newest_row_at_2")
        expired = register(m, own - window, "expired_row_at_2")
        wrapped = register(m, own + (ring - window), "wrapped_row_at_2")
        slides = fields.is_one_of("keys", Keys.WINDOW) & ~fields.is_one_of(
            "feed", Feed.VALUES, Feed.ACCUMULATE
        )
        whole = register(m, ~slides, "sees_all_at_2")
        rows = range(self._geometry.rows)
        seen = Cat(whole | ((expired < row) & (newest >= row)) | (wrapped < row) for row in rows)
        return register(m, seen, "in_window_at_3")

    def _choose_options(self, m: Module, fields: Fields) -> None:
        options = {
            name: fields.is_one_of(field, *values) for name, (field, values) in self._commands.options.items()
        }
        if fields.program.has("tap"):
            options["source"] &= self._is_inside(fields)
        if "multiplied" in options:  # Its multiplier comes through the residual's port.
            options["residual"] &= ~options["multiplied"]
        if fields.program.has("spilled") and "bias" in options:
            options["bias"] &= ~fields["spilled"]
        if self._commands.slots.drafts:
            options["counted"] &= ~self._place.trial
        _give(m, self.group.payload.options, "option", **options)

    def _is_inside(self, fields: Fields) -> Value:
        """A convolution's tap reads zeros beyond either end of the sequence."""
        tap = fields["tap"]
        wanted = self._place.position + tap
        return (wanted >= 0) & ((tap <= 0) | (wanted < self._length))


def _give(m: Module, view: data.View, prefix: str, **values: Value) -> None:
    """From cycle 1 to the outputs. What never changes needs no register."""
    for name, value in values.items():
        if len(value) and not isinstance(value, Const):
            m.d.comb += Value.cast(view[name]).eq(register(m, value, f"{prefix}_{name}_at_3", 2))


def _mask(m: Module, name: str, left: Value, last: Value, size: int) -> Value:
    """A bit for each of `size` rows or columns that is not padding, in cycle 3."""
    count = register(m, Mux(last, left, size)[: size.bit_length()], f"{name}_count_at_2")
    return register(m, Cat(count > index for index in range(size)), f"{name}_mask_at_3")
