"""Runs a program of small operations in floating point, with all positions at once."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from utgen_golden.ir import operations as small
from utgen_golden.ir.operations import Function, Operation
from utgen_golden.ir.program import Program, Region, Side
from utgen_golden.ir.values import Constant, Index, Keys, Kind, Numeric, Table, Value
from utgen_golden.numbers import GATES

Observer = Callable[[Value, int, Numeric], object]
"""Is shown each result: its value, its step (from 1; 0 outside the loop), and [positions, elements]."""

Depths = Mapping[str, Sequence[int]]
"""Step counts that overrule the halting unit, for each position of the "encoder" and of the "decoder"."""

_KEPT_ELEMENTS = 1 << 25  # of constants, from one run to the next


class Tokens(NamedTuple):
    """One side's input. Its positions rise, and may leave gaps."""

    ids: Numeric
    positions: Numeric


class Interpreter:
    """Arrays are [positions, heads, elements]. A score that is not visible is minus infinity."""

    def __init__(self, program: Program[Operation]) -> None:
        self.program, self.options = program, program.options
        self._constants: dict[Constant, Numeric] = {}
        self._room = _KEPT_ELEMENTS

    def run(
        self,
        source: Sequence[int],
        decoder_input: Sequence[int],
        observe: Observer | None = None,
        depths: Depths | None = None,
    ) -> Numeric:
        """The logits at each position of `decoder_input`."""
        given, decoded = (Tokens(np.asarray(ids), np.arange(len(ids))) for ids in (source, decoder_input))
        return self.run_together([(given, decoded)], observe, depths)

    def run_together(
        self,
        sequences: Sequence[tuple[Tokens, Tokens]],
        observe: Observer | None = None,
        depths: Depths | None = None,
    ) -> Numeric:
        """Sources with their decoder inputs, laid end to end. No position sees another sequence."""
        self._values: dict[Value, Numeric] = {}
        self._observe = observe
        for side in self.program.sides:
            tokens = [pair[side.causal] for pair in sequences]
            self._owners = np.repeat(np.arange(len(tokens)), [len(each.ids) for each in tokens])
            if not side.causal:
                self._source_owners = self._owners
            self._side(
                side, Tokens(*map(np.concatenate, zip(*tokens, strict=True))), (depths or {}).get(side.label)
            )
        return self._values[self.program.decoder.result][:, 0]

    def _side(self, side: Side[Operation], tokens: Tokens, depths: Sequence[int] | None) -> None:
        ids = tokens.ids
        self._ids, self._positions, self._depths = ids, tokens.positions, depths
        self._total, self._running = np.zeros((len(ids), 1, 1)), np.ones((len(ids), 1, 1), bool)
        self._last_step = side.max_steps
        self._region(side.before, 0)
        for step in range(1, side.max_steps + 1):
            self._region(side.step, step, side.held)
        self._region(side.after, 0)
        self._region(side.output, 0)

    def _region(self, region: Region[Operation], step: int, held: Sequence[Value] = ()) -> None:
        self._step, running = step, self._running
        for operation in region:
            result = operation.result
            found = self._evaluate(operation).reshape(len(self._ids), result.heads, -1)
            if result in held and not running.all():
                found = np.where(running, found, self._values[result])
            self._values[result] = found
            if self._observe is not None:
                self._observe(result, step, found.reshape(len(found), -1))

    def _evaluate(self, operation: Operation) -> Numeric:
        result, inputs = operation.result, [self._values[value] for value in operation.inputs]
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
            case small.Normalize(), [x]:
                x = x - x.mean(axis=-1, keepdims=True) if self.options.norm == "layer" else x
                return x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + self.options.norm_epsilon)
            case small.Apply(function=function), [x]:
                return self._apply(function, x)
            case small.Move(tap=tap, swapped=swapped), [x]:
                wanted = np.arange(len(x)) + tap
                found = wanted.clip(0, len(x) - 1)
                moved = x[found] * ((found == wanted) & (self._owners[found] == self._owners))[:, None, None]
                return moved[..., np.arange(x.shape[-1]) ^ swapped]
            case small.Score(gain=gain, bias=bias), [query, keys]:
                return self._score(query, keys, gain, bias, result)
            case small.Weigh(), [weights, values, powers]:
                values = values.repeat(result.heads // values.shape[1], axis=1).swapaxes(0, 1)
                return (weights.swapaxes(0, 1) @ values).swapaxes(0, 1) / powers.sum(axis=-1, keepdims=True)
            case small.Halt(), [logit]:
                return self._halt(0.5 + 0.5 * np.tanh(logit / 2))
            case small.Convert() | small.Assign(), [x]:
                return x
        raise TypeError(f"{type(operation).__name__} is not a small operation")

    def _apply(self, function: Function, x: Numeric) -> Numeric:
        if function is Function.GATE:
            return GATES[self.options.activation].exact(x)
        return np.maximum(x, 0) if function is Function.RELU else np.exp(x - x.max(axis=-1, keepdims=True))

    def _score(
        self, query: Numeric, keys: Numeric, gain: float, bias: Table | None, result: Value
    ) -> Numeric:
        keys = keys.repeat(result.heads // keys.shape[1], axis=1)
        scores = gain * (query.swapaxes(0, 1) @ keys.transpose(1, 2, 0))  # [heads, queries, keys]
        distances = self._positions - self._positions[:, None]
        if bias is not None:
            scores += self._constant(bias.rows)[:, distances + bias.rows.shape[1] // 2]
        if result.keys == Keys.PREFIX:
            visible = (self._owners == self._owners[:, None]) & (distances <= 0)
        else:
            visible = self._source_owners == self._owners[:, None]
        return np.where(visible, scores, -np.inf).swapaxes(0, 1)

    def _halt(self, p: Numeric) -> Numeric:
        rule = self.options.halting
        assert rule is not None
        p = p * (1 - self._total) if rule.rule == "survival" else p
        enough = self._total + p > rule.threshold
        if self._depths is not None:
            enough = np.reshape(self._depths, p.shape) == self._step
        stop = self._running & (enough | (self._step == self._last_step and rule.remainder_at_cap))
        weight = np.where(stop, 1 - self._total, p * self._running)
        self._total, self._running = self._total + weight, self._running & ~stop
        return weight

    def _rows(self, table: Table | None, result: Value) -> Numeric:
        if table is None:
            return np.zeros(1)
        chosen = {Index.TOKEN: self._ids, Index.POSITION: self._positions, Index.STEP: [self._step - 1]}
        rows = self._constant(table.rows)[np.asarray(chosen.get(table.index, [0]))]
        return rows.reshape(len(rows), -1, result.head_size)

    def _constant(self, constant: Constant) -> Numeric:
        if constant not in self._constants and constant.size <= self._room:
            self._constants[constant], self._room = constant(), self._room - constant.size
        return self._constants[constant] if constant in self._constants else constant()
