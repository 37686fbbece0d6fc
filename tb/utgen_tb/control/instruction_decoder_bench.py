"""Every beat of every instruction, back to back, against its addresses worked out directly."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cocotb

from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.addresses import Counter, Port
from utgen_hdl.isa.codes import Action, Feed, Function, Keys, Packing, Scalar, Scaling, Width
from utgen_hdl.isa.geometry import ceiling
from utgen_hdl.isa.instructions import Control, Work
from utgen_tb.units.ports import Inputs, bit_mask
from utgen_tb.units.registry import start
from utgen_tb.units.stimulus import beats, watch_flags


@dataclass
class _Place:
    design: Design
    decoding: bool
    token: int
    position: int
    step: int
    layer: int
    length: int

    def inputs(self) -> Inputs:
        word, column = divmod(self.position, self.design.geometry.columns)
        place = {name: getattr(self, name) for name in ("decoding", "position", "step", "layer")}
        return {"place": place | {"word": word, "column": column}, "token": self.token, "length": self.length}

    def keys(self, work: Work) -> int:
        return self.length if work.keys == Keys.SOURCE else self.position + 1

    def counters(self) -> dict[Counter, int]:
        geometry = self.design.geometry
        return {
            Counter.TOKEN: self.token,
            Counter.TOKEN_GROUP: self.token // geometry.rows,
            Counter.LAYER: self.layer,
            Counter.STEP: self.step,
            Counter.POSITION: self.position,
            Counter.GROUP: self.position // geometry.rows,
            Counter.ROW: self.position % geometry.rows,
            Counter.WORD: self.position // geometry.columns,
        }


@dataclass
class _Beat:
    """What the decoder must say of one beat. An address that the instruction does not use is left out."""

    place: _Place
    work: Work
    group: int
    word: int
    given: dict[str, Any]

    def __post_init__(self) -> None:
        work, place = self.work, self.place
        self.geometry, self.dynamic = place.design.geometry, place.design.model.formats.dynamic
        self.head, groups = self.given["head"], work.groups(self.geometry, place.keys(work))
        self.index = self.head * groups + self.group
        banks = 1 if work.packing is Packing.VALUE else self.geometry.banks
        aligned = self.head * ceiling(groups, banks) * banks + self.group
        self.target_word, self.bank = divmod(self.index if work.packing is Packing.PACKED else aligned, banks)

    def tile(self) -> dict[str, Any]:
        work, place = self.work, self.place
        head_word = work.reads_cache * self.head * work.period(self.geometry, place.keys(work))
        addresses = self._addresses(matrix=self.target_word, operand=head_word + self.word)
        if self.dynamic and "operand" in addresses:
            addresses["first_word"] = self._addresses(operand=0)["operand"]
        beat = {
            "first": self.word == 0,
            "cached": work.reads_cache,
            "mask": bit_mask(self.given["columns"], self.geometry.columns),
            "row": place.token % self.geometry.rows,
        }
        return {**addresses, "beat": beat}

    def finished_group(self) -> dict[str, Any]:
        work, place, given, options = self.work, self.place, self.given, self._options()
        reads = self._addresses(residual=self.index, scale=self.index, bias=self.index, constants=0)
        if options["source"]:
            reads |= self._addresses(source=self.index ^ (work.swapped and self.geometry.rows == 1))
        return {
            "reads": reads,
            "choice": {
                "scalar": work.scalar,
                "is_row": work.feed is Feed.ROW,
                "cached_scales": work.scaling is Scaling.CACHE,
            },
            "options": options,
            "tag": {
                "watch": watch_flags(work.watch),
                "head": self.head,
                "first": given["first_row"],
                "last": given["last_row"],
                "begins": self.index == 0,
                "ends": given["last_row"] and given["last_head"],
                "mask": bit_mask(given["rows"], self.geometry.rows),
            },
            "writes": self._writes(),
            "origin": {
                "instruction": given["instruction"],
                "side": place.decoding,
                **{name: getattr(place, name) for name in ("step", "layer", "position")},
            },
        }

    def _options(self) -> dict[str, bool]:
        work, wanted = self.work, self.place.position + self.work.tap
        inside = wanted >= 0 and (work.tap <= 0 or wanted < self.place.length)
        return {
            "product": work.feed.is_product,
            "source": work.feed in (Feed.VECTOR, Feed.ROW) and inside,
            "swapped": work.swapped and self.geometry.rows > 1,
            "lifted": work.scalar is Scalar.NORM and self.dynamic,
            "scale": Port.SCALE in work.addresses,
            "multiplied": work.scaling is Scaling.VECTOR,
            "bias": Port.BIAS in work.addresses,
            "residual": Port.RESIDUAL in work.addresses and work.scaling is not Scaling.VECTOR,
            **{code.name.lower(): work.function is code for code in Function if code},
            **{code.name.lower(): work.width is code for code in Width if code},
            "counted": work.counted,
        }

    def _writes(self) -> dict[str, Any]:
        work, position = self.work, self.place.position
        return {
            **self._addresses(vector_target=self.index, word_target=self.target_word, scale_target=self.head),
            **({} if work.region is None else {"region": work.region.value}),
            "bank": self.bank,
            "row": position % self.geometry.rows,
            "column": position % self.geometry.columns,
            "to_vectors": Port.VECTOR_TARGET in work.addresses,
            "to_operands": Port.WORD_TARGET in work.addresses and not work.is_cached,
            "to_cache": work.is_cached,
            "is_value": work.packing is Packing.VALUE,
            "published": work.region is not None,
        }

    def _addresses(self, **in_a_row: int) -> dict[str, int]:
        """By port, the offset that holds where the address has no strides."""
        counters, found = self.place.counters(), {}
        for port, address in self.work.addresses.items():
            if (offset := in_a_row.get(port)) is None:
                continue
            if (strides := address.strides) is not None:
                group_size = (
                    self.place.design.model.group_size if self.work.shares and port is not Port.BIAS else 1
                )
                offset = (
                    self.head // group_size * strides.head
                    + self.group * strides.group
                    + self.word * strides.word
                )
            for counter, stride, ring, tap in address.terms:
                offset += ((counters[counter] + tap) % ring if ring else counters[counter] + tap) * stride
            found[port.value] = address.base + offset
        return found


def _part(found: Any, like: Any) -> Any:
    """An option that the program never asks for has no bit."""
    return {key: _part(found.get(key, 0), like[key]) for key in like} if isinstance(like, dict) else found


def _places(design: Design, decoding: bool) -> Iterator[_Place]:
    """The first token, position, step and layer, the last, and some between."""
    model, side = design.model, design.model.program.sides[-1 if decoding else 0]
    controls = [item for item in design.executable.instructions if isinstance(item, Control)]
    layers = 1 + min((item.last_layer for item in controls if item.action is Action.NEXT_LAYER), default=0)
    ends = model.vocabulary if decoding else model.source_vocabulary, side.max_length, side.max_steps, layers
    for token, position, step, layer in [0] * 4, [end - 1 for end in ends], map(random.randrange, ends):
        length = random.randint(1 if decoding else position + 1, design.request_length)
        yield _Place(design, decoding, token, position, step, layer, length)


def _work_by_side(design: Design) -> dict[bool, dict[int, Work]]:
    decoding, found = design.model.encoder is None, dict[bool, dict[int, Work]]()
    for address, item in enumerate(design.executable.instructions):
        if isinstance(item, Work):
            found.setdefault(decoding, {})[address] = item
        else:
            decoding |= item.action is Action.DECODE
    return found


@cocotb.test()
async def instruction_decoder_addresses_every_beat(dut: Any) -> None:
    unit, design = await start(dut, "instruction_decoder")
    latency = design.timing.address
    for decoding, instructions in _work_by_side(design).items():
        for place in _places(design, decoding):
            unit.held |= place.inputs()
            await unit.wait(design.timing.overheads.control - 1)
            issued = [
                _Beat(place, work, *beat)
                for address, work in instructions.items()
                for beat in beats(address, work, design, place.keys(work))
            ]
            trace = await unit.play(
                [{"beat_valid": 1, "beat_payload": beat.given} for beat in issued], latency
            )
            assert [outputs.group_valid for outputs in trace[:latency]] == [0] * latency
            for beat, outputs in zip(issued, trace[latency:], strict=True):
                tile, ends_group = beat.tile(), beat.given["last_column"]
                where = beat.work.note.labels, beat.given, place.inputs()
                assert (_part(outputs.tile, tile), outputs.group_valid) == (tile, ends_group), where
                if ends_group:
                    expected = beat.finished_group()
                    assert _part(outputs.group_payload, expected) == expected, where
