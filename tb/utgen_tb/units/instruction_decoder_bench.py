"""Every beat of every instruction, back to back, against the compiler's placements worked out directly."""

import random
from dataclasses import dataclass
from typing import Any

import cocotb

from utgen_golden.operations import CLIPS_BY_DESIGN, Keys, Role
from utgen_hdl.compiler.allocation import Address, Loop
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.program import Work
from utgen_hdl.compiler.timing import ADDRESS_LATENCY, CONTROL_CYCLES
from utgen_hdl.geometry import ceiling
from utgen_tb.units.ports import Inputs, bit_mask
from utgen_tb.units.rack import start
from utgen_tb.units.stimulus import beats


@dataclass
class _Place:
    design: Design
    token: int
    position: int
    step: int
    length: int

    def inputs(self) -> Inputs:
        word, column = divmod(self.position, self.design.geometry.columns)
        place = {"position": self.position, "word": word, "column": column, "step": self.step}
        return {"place": place, "token": self.token, "length": self.length}

    def keys(self, work: Work) -> int:
        return self.length if work.operation.keys == Keys.SOURCE else self.position + 1

    def addresses(self, **wanted: tuple[Address | None, int]) -> dict[str, int]:
        """Each is a start and an offset. One that the instruction does not use is left out."""
        geometry = self.design.geometry
        counts = {Loop.TOKEN: self.token, Loop.POSITION: self.position, Loop.STEP: self.step}
        counts |= {Loop.GROUP: self.position // geometry.rows, Loop.WORD: self.position // geometry.columns}
        return {
            name: start.base
            + offset
            + sum(
                ((counts[term.loop] + term.tap) % term.ring if term.ring else counts[term.loop]) * term.stride
                for term in start.terms
            )
            for name, (start, offset) in wanted.items()
            if start is not None
        }

    def tile(self, work: Work, group: int, word: int, beat: Any) -> dict[str, Any]:
        geometry, placement = self.design.geometry, self.design.allocation.placements[work]
        cached = work.operation.cache is not None
        offset = sum(
            count * stride
            for count, stride in zip((word, group, beat["head"]), placement.strides, strict=True)
        )
        head_word = cached * beat["head"] * work.period(geometry, self.keys(work))
        mask = bit_mask(beat["columns"], geometry.columns)
        addresses = self.addresses(
            matrix=(placement.matrix, offset), operand=(placement.operand, head_word + word)
        )
        return {**addresses, "beat": {"first": word == 0, "cached": cached, "mask": mask}}

    def group(self, work: Work, group: int, beat: Any) -> dict[str, Any]:
        operation, rows = work.operation, self.design.geometry.rows
        placement = self.design.allocation.placements[work]
        index = beat["head"] * work.groups(self.design.geometry, self.keys(work)) + group
        wanted = self.position + operation.tap
        has_source = (
            operation.source is not None and wanted >= 0 and (operation.tap <= 0 or wanted < self.length)
        )
        ports = ["residual", "scale", "bias", *["source"] * has_source]
        reads = self.addresses(**{port: (getattr(placement, port), index) for port in ports})
        options = {name: getattr(operation, name) is not None for name in ("scale", "bias", "residual")} | {
            "product": operation.is_product,
            "source": has_source,
            "relu": operation.relu,
            "cached": operation.is_cached,
            "exponential": operation.role == Role.EXPONENTIAL,
            "counted": operation.role not in CLIPS_BY_DESIGN,
        }
        tag = {
            "role": operation.role,
            "head": beat["head"],
            "first": beat["first_row"],
            "last": beat["last_row"],
        }
        return {
            "reads": reads | {"constants": beat["instruction"]},
            "options": options,
            "scalar": operation.scalar,
            "tag": tag | {"mask": bit_mask(beat["rows"], rows)},
            "writes": self._writes(work, beat["head"], group),
            "origin": {"instruction": beat["instruction"], "position": self.position, "step": self.step},
        }

    def _writes(self, work: Work, head: int, group: int) -> dict[str, Any]:
        geometry, placement = self.design.geometry, self.design.allocation.placements[work]
        groups = work.groups(geometry, self.keys(work))
        index, banks = head * groups + group, 1 if work.operation.role == Role.VALUE else geometry.banks
        word, bank = divmod(
            head * ceiling(groups, banks) * banks + group if work.aligns_heads else index, banks
        )
        return {
            **self.addresses(
                vector_target=(placement.vector_target, index), word_target=(placement.word_target, word)
            ),
            **({"region": work.region.value} if work.region else {}),
            "bank": bank,
            "row": self.position % geometry.rows,
            "column": self.position % geometry.columns,
            "to_vectors": placement.vector_target is not None,
            "to_operands": placement.word_target is not None and not work.operation.is_cached,
            "to_cache": work.operation.is_cached,
            "measured": work.epsilon is not None,
            "published": work.region is not None,
        }


def _part(found: Any, like: Any) -> Any:
    return {key: _part(found[key], like[key]) for key in like} if isinstance(like, dict) else found


def _places(design: Design, stack: str) -> list[_Place]:
    """The first position and step, the last, and one between."""
    limits = design.model.options.of(stack)
    symbols = design.model.vocabulary if stack == "decoder" else design.model.source_vocabulary
    ends = symbols, limits.max_length, limits.max_steps
    counts = [[0, 0, 0], [end - 1 for end in ends], [random.randrange(end) for end in ends]]
    shortest = [1 if stack == "decoder" else position + 1 for _, position, _ in counts]
    return [
        _Place(design, token, position, step, random.randint(least, design.request_length))
        for (token, position, step), least in zip(counts, shortest, strict=True)
    ]


@cocotb.test()
async def instruction_decoder_addresses_every_beat(dut: Any) -> None:
    unit, design = await start(dut, "instruction_decoder")
    for stack in design.model.stacks:
        for place in _places(design, stack.name):
            unit.held |= place.inputs()
            await unit.wait(CONTROL_CYCLES - 1)
            issued = [
                (work, *beat)
                for address, work in enumerate(design.program.instructions)
                if isinstance(work, Work) and work.stack == stack.name
                for beat in beats(address, work, design.geometry, place.keys(work))
            ]
            cycles = [{"beat_valid": 1, "beat_payload": beat} for *_, beat in issued]
            trace = await unit.play(cycles, ADDRESS_LATENCY)
            assert [each.group_valid for each in trace[:ADDRESS_LATENCY]] == [0] * ADDRESS_LATENCY
            for (work, group, word, beat), outputs in zip(issued, trace[ADDRESS_LATENCY:], strict=True):
                tile, where = place.tile(work, group, word, beat), (work.operation.name, beat, place.inputs())
                assert (_part(outputs.tile, tile), outputs.group_valid) == (tile, beat["last_column"]), where
                if beat["last_column"]:
                    expected = place.group(work, group, beat)
                    assert _part(outputs.group_payload, expected) == expected, where
