"""What rotary positions do to the mean and the spread of a Q's or a K's elements, over the whole context."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from utgen_golden.ir.operations import Add, Operation, Product, Scale
from utgen_golden.ir.values import Numeric, Table, Value
from utgen_golden.passes.equalisation.groups import Statistics, rotates


@dataclass(frozen=True)
class Rotation:
    """`cosines * x + sines * swapped(x)`. `bias` is the part of `x` that is known to be constant."""

    x: Value
    bias: Table | None
    cosines: Table
    sines: Table

    @classmethod
    def before(
        cls, operation: Operation, makers: Mapping[Value, Operation], measured: Mapping[Value, Statistics]
    ) -> "Rotation | None":
        """The rotation whose result `operation` rescales, if it is that."""
        total = makers[operation.x] if isinstance(operation, Scale) else None
        if not isinstance(total, Add) or not rotates(makers[total.x]):
            return None
        across, along = makers[total.x], makers[total.y]
        assert isinstance(across, Scale) and isinstance(along, Scale)
        maker = makers[along.x]
        assert isinstance(maker, Product | Scale)
        bias = Table.of(measured[along.x].mean) if along.x in measured else maker.bias
        return cls(along.x, bias, along.gains, across.gains)

    def mean(self) -> Numeric:
        """Of a pair that turns slowly, this is nearly its bias. Of one that turns fast, it is nothing."""
        bias = self._bias()
        return self._averaged(self.cosines.rows()) * bias + self._averaged(
            self.sines.rows()
        ) * swap_neighbours(bias)

    def mean_square(self, size: Numeric) -> Numeric:
        """`size` is the root mean square of each element of `x`."""
        cosines = self.cosines.rows()
        sines = self.sines.rows()
        bias = self._bias()
        return (
            self._averaged(cosines * cosines) * size**2
            + self._averaged(sines * sines) * swap_neighbours(size) ** 2
            + 2 * self._averaged(cosines * sines) * bias * swap_neighbours(bias)
        )

    def still(self) -> Numeric:
        """Which elements never turn."""
        return np.tile(~self.sines.rows().any(axis=0), self.x.heads)

    def _bias(self) -> Numeric:
        return np.zeros(self.x.size) if self.bias is None else self.bias.rows()[0]

    def _averaged(self, by_position: Numeric) -> Numeric:
        return np.tile(by_position.mean(axis=0), self.x.heads)


def swap_neighbours(vector: Numeric) -> Numeric:
    return vector[np.arange(len(vector)) ^ 1]
