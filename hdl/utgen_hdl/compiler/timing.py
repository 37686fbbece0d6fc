"""The pipeline's timetable, in cycles from the beat that the sequencer issues.

The engine is wired by it, the compiler's delays come from it, and each unit's bench holds the unit to it.
"""

from dataclasses import dataclass

from amaranth.utils import ceil_log2

from utgen_hdl.geometry import Geometry

CONTROL_CYCLES = 3  # decide, fetch, load
START_LATENCY = 3  # from a request's last beat to the cycle that decides the first instruction
ADDRESS_LATENCY = 3
RAM_LATENCY = 1
VECTOR_LATENCY = 7
VECTOR_SUMS = 2  # the vector stage takes its sums this long after its other operands
INVERSE_LATENCY = 3
SIGMOID_LATENCY = 5
GATE_LATENCY = SIGMOID_LATENCY + 2
HALTING_LATENCY = GATE_LATENCY + 3  # until its record has been written and read again


@dataclass(frozen=True)
class Timing:
    geometry: Geometry

    @property
    def matrix_latency(self) -> int:
        return 5 + ceil_log2(self.geometry.columns)

    @property
    def command(self) -> int:
        """When the vector stage takes its operands and its scalars."""
        return ADDRESS_LATENCY + RAM_LATENCY + self.matrix_latency - VECTOR_SUMS

    @property
    def vector_address(self) -> int:
        """A pass reads this late, so it waits for the vector stage alone and not for the matrix engine."""
        return self.command - RAM_LATENCY

    @property
    def result(self) -> int:
        return self.command + VECTOR_LATENCY

    # The rest count from the last result that they depend on.

    def norm_latency(self, *, centred: bool) -> int:
        return 4 + self.geometry.row_levels + (3 if centred else 0) + INVERSE_LATENCY

    @property
    def maximum_latency(self) -> int:
        return 2 + self.geometry.row_levels

    @property
    def reciprocal_latency(self) -> int:
        return 3 + self.geometry.row_levels + INVERSE_LATENCY

    @property
    def argmax_latency(self) -> int:
        return 2 + self.geometry.row_levels

    @property
    def selection_latency(self) -> int:
        return 3 + self.geometry.row_levels

    @property
    def reply_latency(self) -> int:
        return self.selection_latency + 1
