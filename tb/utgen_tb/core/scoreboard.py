"""What the integer model expects of one request, and the first place where the core departs from it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from utgen_golden.integer.machine import Record
from utgen_golden.integer.model import PORT_CERTAIN, IntegerModel
from utgen_golden.ir.values import Keys
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_golden.numbers import OPERAND_BITS
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.images import pad_heads
from utgen_hdl.config import FRAMES_FOLLOW, NARROW_IDS


class Mismatch(AssertionError):
    """The core and the integer model disagree."""


def beats_of(
    model: IntegerModel, ids: Sequence[int], settings: Settings, *, host_encoder: bool, is_general: bool
) -> list[int]:
    """A request as it goes into the core."""
    if model.options.speech:
        language, *frames = ids
        return [language | FRAMES_FOLLOW * is_general, *(band % (1 << OPERAND_BITS) for band in frames)]
    if host_encoder:
        return model.encode(ids, settings).view("uint16").ravel().tolist()
    return [*ids] if model.encoder else model.decoder_input(ids)


def request_beats(design: Design, ids: Sequence[int], settings: Settings) -> list[int]:
    is_general = design.capacity is not None
    return beats_of(design.model, ids, settings, host_encoder=design.host_encoder, is_general=is_general)


def reply_of(words: Sequence[int], steps: Sequence[int], id_bits: int = NARROW_IDS) -> Reply:
    """A reply as it came out of the core. Its port does not tell the encoder's steps."""
    probabilities = [(word >> id_bits) / PORT_CERTAIN for word in words]
    return Reply([word % (1 << id_bits) for word in words], [*steps], probabilities, [])


class _Origin(NamedTuple):
    instruction: int
    position: int
    step: int
    layer: int


class _Result(NamedTuple):
    """A line of the trace. `group` is in hexadecimal."""

    origin: _Origin
    group: str

    @classmethod
    def parse(cls, line: str) -> "_Result":
        *origin, group = line.split()
        if not "".join(origin).isdigit():
            where = " ".join(origin)
            raise Mismatch(f"a result came from an unknown instruction, position, step or layer: {where}")
        return cls(_Origin(*map(int, origin)), group)


class Expectation:
    """`tensors` labels what each instruction makes in each layer, `rows` elements a cycle. None: no trace.

    Without a trace, `reply` may be the integer model's if it has already been run. A sliding window's
    keys lie in a `ring` of so many positions. For each instruction, so many heads take `turns`.
    """

    def __init__(
        self,
        model: IntegerModel,
        ids: Sequence[int],
        settings: Settings,
        tensors: Sequence[Sequence[str]] | None,
        rows: int,
        reply: Reply | None = None,
        ring: int = 0,
        turns: Sequence[int] = (),
    ) -> None:
        self._turns = turns
        self._ring, self._kept = ring, settings.keep
        self._tensors = tensors
        self._rows = rows
        self.records: list[Record] = []
        whole = replace(settings, keep=0, conversation=0)
        self.reply = reply or model.decode([ids], whole, self.records.append if tensors else None)[0]
        self._source_side = {operation.label for operation in model.encoder or ()}
        self._after_steps = {operation.label for operation in model.decoder.after}
        self._logits = model.decoder.result.label
        self._drafts = model.followers is not None
        self._opening = next(iter(model.decoder.before)).label
        self._head = self._after_steps | {operation.label for operation in model.decoder.output}
        self._element = f">i{model.formats.activation_bits // 8}"
        self._unmade: list[tuple[str, int, int]] = []
        self.saw_tie = False  # whether two of the core's own logits shared the lead

    def check_reply(self, found: Reply) -> None:
        expected, beats = (
            zip(reply.tokens, reply.steps, reply.probabilities, strict=True) for reply in (self.reply, found)
        )
        for number, (wanted, beat) in enumerate(zip_longest(expected, beats), start=1):
            if beat != wanted:
                raise Mismatch(
                    f"token {number}: the core gave {_beat(beat)}, and the integer model {_beat(wanted)}"
                )

    def check_vector(self, found: Sequence[float]) -> None:
        """With pooling, what a host has read after the token."""
        for element, (ours, wanted) in enumerate(zip_longest(found, self.reply.vector)):
            if ours != wanted:
                raise Mismatch(
                    f"element {element} of `c`: the core gave {ours}, and the integer model {wanted}"
                )

    def check_trace(self, lines: Sequence[str]) -> int:
        """Compare every tensor, in the order in which the core made them. Returns how many there were."""
        if self._tensors is None:
            return 0
        looped = {record.operation.label for record in self.records if record.step}
        on_chip = {label for labels in self._tensors for label in labels}
        expected = {
            (record.operation.label, int(position), record.step): self._as_made(record, int(position), values)
            for record in self.records
            for position, values in zip(record.positions, record.values, strict=True)
            if record.operation.label in on_chip and position >= self._kept
        }
        count = len(expected)
        by_origin = defaultdict[_Origin, list[str]](list)
        results = list(map(_Result.parse, lines))
        # Slots take turns, so a tensor's groups need not come in a row.
        for origin, group in self._without_guesswork(results, looped) if self._drafts else results:
            by_origin[origin].append(group)
        for (instruction, position, step, layer), groups in by_origin.items():
            if instruction < len(self._tensors) and not self._tensors[instruction]:
                continue  # A tensor that has been checked goes by again, for a unit to measure.
            name = self._label(instruction, layer)
            key = name, position, step + 1 if name in looped else 0
            if key not in expected:
                raise Mismatch(f"{self._where(*key)}: the core made it, and the integer model did not")
            heads, values = expected.pop(key)
            groups = _by_head(groups, heads, self._turns[instruction] if self._turns else 1)
            found = self._compare(key, groups, pad_heads(values, heads, self._rows))
            if name == self._logits:
                logits = found[: len(values)]
                self.saw_tie |= bool((logits == logits.max()).sum() > 1)
        self._unmade = [*expected]
        return count - len(expected)

    def _without_guesswork(self, results: list[_Result], looped: set[str]) -> list[_Result]:
        """Of each position, only its last admission counts, and only the logits of its last step.

        The last position may have gone through its tail while it was still a guess.
        """
        depths = [*self.reply.prompt_steps, *self.reply.steps]
        source: list[_Result] = []
        attempts: dict[int, list[_Result]] = defaultdict(list)
        latest: dict[int, str] = {}
        for result in results:
            instruction, position, step, layer = result.origin
            name = self._label(instruction, layer)
            if name in self._source_side:
                source.append(result)
            elif position < len(depths):
                if name == self._opening != latest.get(position):
                    attempts[position] = []
                latest[position] = name
                is_trial = name in self._head and step != depths[position]
                is_last_tail = name in looped and position == len(depths) - 1 and step >= depths[position]
                if not (is_trial or is_last_tail):
                    attempts[position].append(result)
        return [*source, *chain(*attempts.values())]

    def _as_made(self, record: Record, position: int, values: np.ndarray) -> tuple[int, np.ndarray]:
        """Its heads, and its elements in the core's order. Those outside a window are 0 in either order."""
        result = record.operation.result
        if result.keys == Keys.WINDOW:
            places = np.arange(min(position + 1, self._ring))
            values = values.reshape(result.heads, -1)[:, position - (position - places) % self._ring].ravel()
        return result.heads, values

    def check_trace_was_whole(self, *, drops_tails: bool) -> None:
        """A core with several slots `drops_tails` that are still under way when the reply ends."""
        for key in self._unmade:
            if not (drops_tails and self._is_tail(*key)):
                raise Mismatch(f"{self._where(*key)}: the core never made it")

    def saturations_in_tails(self) -> int:
        return sum(
            int(count)
            for record in self.records
            for position, count in zip(record.positions, record.saturated, strict=True)
            if self._is_tail(record.operation.label, int(position), record.step)
        )

    def _is_tail(self, name: str, position: int, step: int) -> bool:
        """Past the position's halt or, in a prompt, deeper than any token of the reply looks."""
        if name in self._source_side:
            return False
        depth = [*self.reply.prompt_steps, *self.reply.steps][position]
        return (depth if name in self._after_steps else step) > min(depth, max(self.reply.steps))

    def _label(self, instruction: int, layer: int) -> str:
        labels = self._tensors[instruction] if self._tensors and instruction < len(self._tensors) else ()
        return labels[layer] if layer < len(labels) else f"of instruction {instruction} in layer {layer}"

    def _compare(self, key: tuple[str, int, int], groups: list[str], expected: np.ndarray) -> np.ndarray:
        try:
            found = np.frombuffer(bytes.fromhex("".join(reversed(groups))), self._element)[::-1]
        except ValueError:
            raise Mismatch(f"{self._where(*key)}: the core's result has unknown bits") from None
        if len(found) != len(expected):
            raise Mismatch(f"{self._where(*key)}: the core made {len(found)} elements, not {len(expected)}")
        for element in np.flatnonzero(found != expected)[:1]:
            raise Mismatch(
                f"{self._where(*key)}, element {element}: the core gave {found[element]}, "
                f"and the integer model {expected[element]}"
            )
        return found

    def _where(self, name: str, position: int, step: int) -> str:
        token = position + 1 - len(self.reply.prompt_steps)
        if name in self._source_side:
            place = f"source position {position + 1} (before token 1)"
        else:
            place = f"token {token}" if token >= 1 else f"prompt position {position + 1} (before token 1)"
        return f"{place}, {f'step {step}' if step else 'outside the steps'}, tensor {name}"


def _by_head(groups: list[str], heads: int, turns: int) -> list[str]:
    """From the order in which heads that take `turns` make them."""
    if turns == 1 or len(groups) % heads:
        return groups
    return [*np.reshape(groups, (heads // turns, -1, turns)).swapaxes(1, 2).flat]


def _beat(beat: tuple[int, int, float] | None) -> str:
    if beat is None:
        return "nothing"
    token, steps, probability = beat
    return f"id {token} at step {steps} with probability {round(probability * PORT_CERTAIN)}/{PORT_CERTAIN}"
