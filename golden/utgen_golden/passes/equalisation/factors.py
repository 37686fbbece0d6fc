"""Chooses a factor for each element of each value that is free to take one.

Two measures of an element come from the constants: its likely `size`, and its `effect` on what reads it. A
rescaling multiplies one and divides the other. So a factor that makes either of them 1 undoes it. Before a
matrix that is the effect: the columns are then alike, and the input, which has the bits for it, takes the
spread.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from utgen_golden.ir import operations as small
from utgen_golden.ir.operations import Operation
from utgen_golden.ir.values import Constant, Kind, Numeric, Table, Value
from utgen_golden.passes.equalisation.groups import Dataflow, Group, rotates
from utgen_golden.passes.equalisation.rotation import Rotation, swap_neighbours
from utgen_golden.passes.fold import share_heads

_NEGLIGIBLE = 1e-6  # of the greatest size times effect
# What a host reads or writes stays as it is, unless rounding would then lose this many times more,
_PUBLIC_LOSS = 4
_PUBLIC_SIZE = 16  # or its size is this many times more or less than 1.
_LOPSIDED = 4  # Two elements that rotate together share a factor, unless one is this many times the other.


class Factors:
    """`applied` is what each value has been multiplied by."""

    def __init__(self, flow: Dataflow) -> None:
        self.flow = flow
        self.makers = flow.program.makers
        self.size = cache(self._find_size)
        self._row_sizes = cache(self._find_row_sizes)
        self.applied: dict[Value, Constant] = {}
        for group in filter(flow.is_free, dict.fromkeys(flow.groups.values())):
            chosen = cache(partial(self._choose, group))
            for value in group.values:
                self.applied[value] = _spread(chosen, group.values[0], value)
        for move in flow.program:
            if isinstance(move, small.Move) and move.swapped and move.x in self.applied:
                self.applied[move.result] = self.applied[move.x].map(swap_neighbours)
        for pick in flow.picks:  # Its columns are the head's.
            self.applied[pick.result] = Constant((pick.result.size,), partial(self._inverse, flow.head))
        self.head = self._weight(flow.head)
        self.program = flow.program.rewritten(lambda operation: [self._rescaled(operation)])

    def _rescaled(self, operation: Operation) -> Operation:
        def times(table: Table) -> Table:
            return table.map(lambda rows: rows * self._factor(operation.result))

        match operation:
            case small.Pick():
                return replace(operation, weight=self.head)
            case small.Product(bias=bias):
                weight = self.head if operation is self.flow.head else self._weight(operation)
                return replace(operation, weight=weight, bias=times(bias))
            case small.Scale(gains=gains, bias=bias) if not rotates(operation):
                gains = times(gains).map(lambda rows: rows * self._inverse(operation))
                return replace(operation, gains=gains, bias=bias and times(bias))
            case small.Lookup(table=Table() as table) if operation.result in self.applied:
                return replace(operation, table=times(table))
        return operation

    def _weight(self, product: small.Product) -> Constant:
        def rescaled(weight: Numeric) -> Numeric:
            weight = weight * self._inverse(product)
            weight *= self._factor(product.result)[:, None]
            return weight

        return product.weight.map(rescaled)

    def _factor(self, value: Value) -> Numeric:
        return self.applied[value]() if value in self.applied else np.ones(value.size)

    def _inverse(self, operation: Operation) -> Numeric:
        return 1 / self._factor(self.flow.inputs[operation][0])

    def _choose(self, group: Group) -> Numeric:
        """For the group's first value."""
        first = group.values[0]
        last = group.values[-1]
        reader = group.readers[0]
        size = _pooled(self.size(last), first, last)
        match reader, self.flow.inputs[reader]:
            case small.Score(), [query, key] if query in group.values:
                return 1 / share_heads(self._factor(key), key, query)
            case small.Score(), [query, key]:  # K has 8 bits and Q has 16, so Q takes the spread.
                size, _ = _floored(size, _pooled(self.size(query), key, query))
                rotation = self._rotation(self.makers[first])
                return 1 / (np.where(self._unpaired(rotation), size, _paired(size)) if rotation else size)
            case small.Scale(result=result), _ if rotation := self._rotation(reader):
                # The reader's gains have few bits, so they stay 1 wherever they can.
                factor = self._factor(result)
                return np.where(self._unpaired(rotation), factor, factor.reshape(-1, 2).max(axis=1).repeat(2))
            case small.Multiply(result=result), [x, y] if x is y:
                return np.sqrt(self._factor(result))
            case small.Multiply(result=result), [x, y] if x in group.values:
                return self._factor(result) / self._factor(y)
        products = [user for user in group.readers if isinstance(user, small.Product)]
        is_pooled = not products and any(value.kind is Kind.CACHED for value in group.values)
        if self.flow.program.options.embeds and (is_pooled or self.flow.program.shown[-1] in group.values):
            return np.ones(first.size)  # Every element of the result counts alike.
        if len(products) < len(group.readers):
            return 1 / np.where(size > 0, size, 1)
        size, effect = _floored(size, _pooled(self._effect(products), first, last))
        stays = self.flow.public.intersection(group.values) and _is_tolerable(size, effect)
        return np.ones(first.size) if stays else effect

    def _rotation(self, operation: Operation) -> Rotation | None:
        return Rotation.before(operation, self.makers, self.flow.measured)

    def _unpaired(self, rotation: Rotation) -> Numeric:
        """Where only a part of each head turns, the elements of the rest are free of their neighbours."""
        options = self.flow.program.options
        return rotation.still() & any(
            table and table.size for table in (options.rotary, options.sliding_rotary)
        )

    def _find_size(self, value: Value) -> Numeric:
        """The root mean square, as measured or were elements independent. The stream's counts as 1."""
        if value in self.flow.measured:
            mean, deviation = self.flow.measured[value]
            is_centred = isinstance(self.flow.readers[value][0], small.Convert)  # Else it has yet to turn.
            return deviation if is_centred else np.hypot(mean, deviation)
        operation = self.makers[value]
        match operation, self.flow.inputs[operation]:
            case small.Product(bias=bias) as product, _:
                return np.hypot(self._row_sizes(product), bias.rows()[0])
            case small.Scale(bias=Table() as bias), _ if rotation := self._rotation(operation):
                mean = rotation.mean()
                mean_square = rotation.mean_square(self.size(rotation.x))
                return np.sqrt(np.maximum(mean_square - mean**2, 0) + (mean + bias.rows()[0]) ** 2)
            case small.Scale(gains=gains, bias=bias), [x] if not rotates(operation):
                return np.hypot(gains.rows()[0] * self.size(x), bias.rows()[0] if bias else 0)
            case small.Lookup(table=Table(rows=rows)), _ if value in self.applied:
                return _root_mean_square(rows(), axis=0)
            case small.Add(), [x, y] if value in self.applied:
                return np.hypot(self.size(x), self.size(y))
            case small.Multiply(), [x, y] if y.kind is not Kind.STEP_WEIGHT:
                return self.size(x) * (1 if y.kind is Kind.GATE else self.size(y))
            case small.Weigh(), [_, values, _]:
                return share_heads(self.size(values), values, value)
            case small.Move(swapped=swapped), [x]:
                return self.size(x)[np.arange(x.size) ^ swapped]
            case small.Convert() | small.Apply() | small.Scale(), [x]:
                return self.size(x)
        return np.ones(value.size)

    def _find_row_sizes(self, product: small.Product) -> Numeric:
        weight = product.weight()
        size = self.size(self.flow.inputs[product][0])
        return np.sqrt(np.einsum("ij,ij,j->i", weight, weight, size * size))

    def _effect(self, products: list[small.Product]) -> Numeric:
        """Of each column. Every row counts alike, since each is rounded under a scale of its own."""
        total, peaks = np.zeros((2, products[0].x.size))
        options = self.flow.program.options
        has_outliers = options.published or options.embeds
        for product in products:
            squares = self._row_sizes(product) ** 2
            weight = product.weight()
            shares = 1 / np.where(squares > 0, squares, np.inf)
            total += np.einsum("ij,ij,i->j", weight, weight, shares)
            if has_outliers:  # One large weight makes its whole row coarse.
                peaks = np.maximum(peaks, (weight * weight * shares[:, None]).max(axis=0))
        rows = sum(product.result.size for product in products)
        return np.sqrt((np.sqrt(total * peaks * rows) if has_outliers else total) * len(total) / rows)


def _floored(size: Numeric, effect: Numeric) -> tuple[Numeric, Numeric]:
    """An element that is always zero, or is never read, is treated as one that hardly matters."""
    least = _NEGLIGIBLE * (size * effect).max() or 1
    size = np.where(size > 0, size, least / np.where(effect > 0, effect, 1))
    return size, np.maximum(effect, least / size)


def _is_tolerable(size: Numeric, effect: Numeric) -> bool:
    typical = _root_mean_square(size)
    loss = typical * _root_mean_square(effect) / _root_mean_square(size * effect)
    return bool(loss <= _PUBLIC_LOSS and 1 / _PUBLIC_SIZE <= typical <= _PUBLIC_SIZE)


def _spread(chosen: Callable[[], Numeric], narrow: Value, wide: Value) -> Constant:
    """To the query heads of a group."""
    return Constant((wide.size,), lambda: share_heads(chosen(), narrow, wide))


def _pooled(measure: Numeric, narrow: Value, wide: Value) -> Numeric:
    """Over the query heads of a group."""
    return _root_mean_square(measure.reshape(narrow.heads, wide.size // narrow.size, -1), axis=1).ravel()


def _paired(size: Numeric) -> Numeric:
    """A pair's size does not depend on how far it turns, and so neither do most models' integers."""
    pairs = size.reshape(-1, 2)
    lopsided = pairs.max(axis=1) > _LOPSIDED * pairs.min(axis=1)
    return np.where(lopsided.repeat(2), size, _root_mean_square(pairs, axis=1).repeat(2))


def _root_mean_square(x: Numeric, axis: int | None = None) -> Numeric:
    return np.asarray(np.sqrt((x * x).mean(axis=axis)))
