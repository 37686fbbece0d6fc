"""Runs a program of small operations in floating point, with all positions at once."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from utgen_golden.ir import operations as small
from utgen_golden.ir.operations import Function, Operation
from utgen_golden.ir.program import Program, Region, Side
from utgen_golden.ir.values import Constant, Index, Keys, Kind, Numeric, Table, Value
from utgen_golden.model.options import FRAMES_A_POSITION
from utgen_golden.model.sources import frames_of
from utgen_golden.numbers import GATES

Observer = Callable[[Value, int, Numeric], object]
"""Is shown each result: its value, its step (from 1; 0 outside the loop), and [positions, elements]."""

Depths = Mapping[str, Sequence[int]]
"""Step counts that overrule the halting unit, for each position of the "encoder" and of the "decoder"."""

Done = tuple[Operation, int]

_KEPT_ELEMENTS = 1 << 25  # of constants, from one run to the next


class Tokens(NamedTuple):
    """One side's input. Positions never fall, and may leave gaps. Ids at one position are alternatives."""

    ids: Numeric
    positions: Numeric

    @classmethod
    def of(cls, ids: Sequence[int]) -> "Tokens":
        return cls(np.asarray(ids), np.arange(len(ids)))


class Interpreter:
    """Arrays are [positions, heads, elements].

    A position's scores are those of its own sequence's keys. One that is not visible is minus infinity.
    """

    def __init__(self, program: Program[Operation], precision: type[np.floating] = np.float64) -> None:
        self.program = program
        self.precision = precision
        self.options = program.options
        self._constants: dict[Constant, Numeric] = {}
        self._room = _KEPT_ELEMENTS
        self._last_reads = _last_reads(program)

    def run(
        self,
        source: Sequence[int],
        decoder_input: Sequence[int],
        observe: Observer | None = None,
        depths: Depths | None = None,
    ) -> Numeric:
        """The logits at each position of `decoder_input`."""
        return self.run_together([(Tokens.of(source), Tokens.of(decoder_input))], observe, depths)

    def run_together(
        self,
        sequences: Sequence[tuple[Tokens, Tokens]],
        observe: Observer | None = None,
        depths: Depths | None = None,
    ) -> Numeric:
        """Sources with their decoder inputs, laid end to end. No position sees another sequence."""
        for operation, step in self.operations(sequences, depths):
            if observe is not None:
                observe(operation.result, step, self.rows(operation.result))
        return self.rows(self.program.decoder.result)

    def rows(self, value: Value) -> Numeric:
        """[positions, elements] of the result or an input of the operation that was last done."""
        found = self._values[value]
        return found.reshape(len(found), -1)

    def overrule(self, value: Value, rows: Numeric) -> None:
        """Have the operations to come read these in the place of what was found."""
        self._values[value] = rows.reshape(self._values[value].shape)

    def operations(
        self, sequences: Sequence[tuple[Tokens, Tokens]], depths: Depths | None = None
    ) -> Iterator[Done]:
        """Does one more operation whenever it is asked, and gives that and its step."""
        self._values: dict[Value, Numeric] = {}
        for side in self.program.sides:
            tokens = [pair[side.causal] for pair in sequences]
            if (speech := self.options.speech) and not side.causal:  # Its frames stand where ids would.
                shape = -1, FRAMES_A_POSITION, speech.bands
                frames = (frames_of(speech, sequence.ids).reshape(shape) for sequence in tokens)
                tokens = [Tokens(by_position, np.arange(len(by_position))) for by_position in frames]
            lengths = [len(sequence.ids) for sequence in tokens]
            self._owners = np.repeat(np.arange(len(tokens)), lengths)
            self._spans = [slice(*ends) for ends in pairwise(accumulate(lengths, initial=0))]
            if not side.causal:
                self._source_spans = self._spans
            joined = Tokens(*map(np.concatenate, zip(*tokens, strict=True)))
            yield from self._side(side, joined, (depths or {}).get(side.label))

    def _side(self, side: Side[Operation], tokens: Tokens, depths: Sequence[int] | None) -> Iterator[Done]:
        ids = tokens.ids
        self._ids = ids
        self._positions = tokens.positions
        self._depths = depths
        self._total = np.zeros((len(ids), 1, 1))
        self._running = np.ones((len(ids), 1, 1), bool)
        self._last_step = side.max_steps
        yield from self._region(side.before, 0)
        for step in range(1, side.max_steps + 1):
            yield from self._region(side.step, step, side.held)
        yield from self._region(side.after, 0)
        yield from self._region(side.output, 0)

    def _region(self, region: Region[Operation], step: int, held: Sequence[Value] = ()) -> Iterator[Done]:
        self._step = step
        running = self._running
        for operation in region.as_run():
            result = operation.result
            found = self._evaluate(operation).reshape(len(self._ids), result.heads, -1)
            if result in held and not running.all():
                found = np.where(running, found, self._values[result])
            self._values[result] = found.astype(self.precision, copy=False)
            yield operation, step
            for value in self._last_reads.get(operation, ()):
                del self._values[value]

    def _evaluate(self, operation: Operation) -> Numeric:
        result = operation.result
        inputs = [self._values[value] for value in operation.inputs]
        match operation, inputs:
            case small.Lookup(table=table), []:
                return np.zeros((len(self._ids), result.heads, result.head_size)) + self._rows(table, result)
            case small.Pick(weight=weight), []:
                return self._constant(weight)[self._ids]
            case small.Product(weight=weight, bias=bias), [x]:
                product = x.reshape(len(x), -1) @ self._constant(weight).T
                return product.reshape(len(x), result.heads, -1) + self._rows(bias, result)
            case small.Scale(gains=gains, bias=bias), [x]:
                return x * self._rows(gains, result) + self._rows(bias, result)
            case small.Add(), [x, y]:
                return x + y
            case small.Multiply(y=multiplier), [x, y]:
                return x if multiplier.kind is Kind.CACHED else x * y
            case small.Frame(ahead=ahead), []:
                tap, frame = divmod(ahead, FRAMES_A_POSITION)
                return self._moved(self._ids[:, frame, None], tap)
            case small.Normalize(keeps_mean=keeps_mean), [x]:
                x = (
                    x - x.mean(axis=-1, keepdims=True)
                    if self.options.norm == "layer" and not keeps_mean
                    else x
                )
                return x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + self.options.norm_epsilon)
            case small.Apply(function=function), [x]:
                return self._apply(function, x)
            case small.Move(tap=tap, swapped=swapped), [x]:
                return self._moved(x, tap)[..., np.arange(x.shape[-1]) ^ swapped]
            case small.Score(score_scale=score_scale, bias=bias), [query, keys]:
                return self._score(query, keys, score_scale, bias, result)
            case small.Weigh(), [weights, values, powers]:
                sums = self._weigh(weights, values, operation.inputs[0].keys)
                return sums / powers.sum(axis=-1, keepdims=True)
            case small.Halt(), [logit]:
                return self._halt(0.5 + 0.5 * np.tanh(logit / 2))
            case small.Convert() | small.Assign(), [x]:
                return x
        raise TypeError(f"{type(operation).__name__} is not a small operation")

    def _moved(self, x: Numeric, tap: int) -> Numeric:
        wanted = np.arange(len(x)) + tap
        found = wanted.clip(0, len(x) - 1)
        return x[found] * ((found == wanted) & (self._owners[found] == self._owners))[:, None, None]

    def _apply(self, function: Function, x: Numeric) -> Numeric:
        if function is Function.GATE:
            return GATES[self.options.gate].exact(x)
        return np.maximum(x, 0) if function is Function.RELU else np.exp(x - x.max(axis=-1, keepdims=True))

    def _score(
        self, query: Numeric, keys: Numeric, score_scale: float, bias: Table | None, result: Value
    ) -> Numeric:
        keys = keys.repeat(result.heads // keys.shape[1], axis=1)
        spans = self._spans_with_keys(result.keys)
        longest = max(seen.stop - seen.start for _, seen in spans)
        scores = np.full((len(query), result.heads, longest), -np.inf, self.precision)
        for own, seen in spans:
            found = score_scale * (
                query[own].swapaxes(0, 1) @ keys[seen].transpose(1, 2, 0)
            )  # [heads, own, seen]
            distances = self._positions[own] - self._positions[own, None]
            if bias is not None:
                found += self._constant(bias.rows)[:, distances + bias.rows.shape[1] // 2]
            if result.keys != Keys.SOURCE:
                found = np.where((distances < 0) | np.eye(len(distances), dtype=bool), found, -np.inf)
            if result.keys == Keys.WINDOW:
                found = np.where(-distances < self.options.window, found, -np.inf)
            scores[own, :, : found.shape[-1]] = found.swapaxes(0, 1)
        return scores

    def _weigh(self, weights: Numeric, values: Numeric, keys: Keys) -> Numeric:
        values = values.repeat(weights.shape[1] // values.shape[1], axis=1).swapaxes(0, 1)
        sums = [
            weights[own, :, : seen.stop - seen.start].swapaxes(0, 1) @ values[:, seen]
            for own, seen in self._spans_with_keys(keys)
        ]
        return np.concatenate(sums, axis=1).swapaxes(0, 1)

    def _spans_with_keys(self, keys: Keys) -> list[tuple[slice, slice]]:
        """Each sequence's own positions, and those that they attend to."""
        return list(zip(self._spans, self._source_spans if keys == Keys.SOURCE else self._spans, strict=True))

    def _halt(self, p: Numeric) -> Numeric:
        rule = self.options.halting
        assert rule is not None
        p = p * (1 - self._total) if rule.rule == "survival" else p
        enough = self._total + p > rule.threshold
        if self._depths is not None:
            enough = np.reshape(self._depths, p.shape) == self._step
        stop = self._running & (enough | (self._step == self._last_step and rule.remainder_at_cap))
        weight = np.where(stop, 1 - self._total, p * self._running)
        self._total = self._total + weight
        self._running = self._running & ~stop
        return weight

    def _rows(self, table: Table | None, result: Value) -> Numeric:
        if table is None:
            return np.zeros(1, self.precision)
        chosen = {Index.TOKEN: self._ids, Index.POSITION: self._positions, Index.STEP: [self._step - 1]}
        rows = self._constant(table.rows)[np.asarray(chosen.get(table.index, [0]))]
        return rows.reshape(len(rows), -1, result.head_size)

    def _constant(self, constant: Constant) -> Numeric:
        if constant not in self._constants and constant.size <= self._room:
            self._constants[constant] = constant().astype(self.precision, copy=False)
            self._room -= constant.size
        if constant in self._constants:
            return self._constants[constant]
        return constant().astype(self.precision, copy=False)


def _last_reads(program: Program[Operation]) -> dict[Operation, list[Value]]:
    """What can be forgotten after each operation, so that memory does not grow with the layers."""
    found: dict[Operation, list[Value]] = {}
    for side in program.sides:
        for region in side.regions.values():
            turns = {operation: block.turns for block in region.blocks for operation in block.operations}
            for value in {operation.result for operation in region} - {side.result, *side.held}:
                readers = program.readers[value]
                # What a loop reads from outside it, it reads again at its next turn or step.
                if readers and not value.variable and turns.get(readers[-1]) == turns[program.makers[value]]:
                    found.setdefault(readers[-1], []).append(value)
    return found
