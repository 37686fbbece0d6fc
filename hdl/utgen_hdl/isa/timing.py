"""Every latency that a program can see, in cycles.

The compiler's delays come from here. Each unit is built to its figure, and its bench holds it to that.
"""

from dataclasses import dataclass
from typing import NamedTuple

from amaranth.utils import ceil_log2

from utgen_golden.numbers import Formats, draw_bits
from utgen_hdl.isa.geometry import Geometry, ceiling

CONTROL_CYCLES = 3  # of a control instruction
ADMISSION_CYCLES = 2  # that `ADMIT` takes for each slot that it fills
DIVISION_CYCLES = 15
MARKS_A_WORD = 16
DIGIT_BITS = 7  # of a cutoff, that a histogram finds in one probe
SWEEP_PHASES = 4  # words for each of its bins
SWEEP_LEAD = 32  # cycles before the first bin is read, in which top-p's target is worked out
SWEEP_CYCLES = SWEEP_LEAD + (SWEEP_PHASES << DIGIT_BITS) + 3

RECEIVER_LATENCY = 3
DECODER_LATENCY = 3
RAM_LATENCY = 1
EXPANDER_LATENCY = 3
VECTOR_STAGE_LATENCY = 7
SUMS_LATE = 2  # The vector stage takes the sums this long after its other inputs.
ACTIVATION_WRITE_LATENCY = 1
CACHE_WRITE_LATENCY = 3
EXPONENT_LATENCY = 3
INVERSE_LATENCY = 3
SIGMOID_LATENCY = 5
SOFTMAX_LATENCY = 2
TRANSMITTER_LATENCY = 1
QUEUE_LATENCY = 3
FOLLOWER_LATENCY = 1
VERDICT_LATENCY = 2  # from a token to the slots that it shows to be wrong guesses
# In a general core:
LOOKUP_LATENCY = 1  # to find a beat's displacements, which the instruction decoder waits for
RESOLVER_LATENCY = 7  # besides a cycle for each term of each slot


def picking_latency(slots: int) -> int:
    """To pick out the context of a beat's slot."""
    return 2 if slots > 1 else 0


def matrix_latency(geometry: Geometry, formats: Formats) -> int:
    narrowing = 1 if formats.dynamic else 0
    expanding = EXPANDER_LATENCY + formats.codes_straddle if formats.has_codes else 0
    return 5 + ceil_log2(geometry.columns) + narrowing + expanding


def fetch_latency(formats: Formats) -> int:
    """From an address to the vector stage. A dynamic core's wide words meet more logic on the way."""
    return RAM_LATENCY + (1 if formats.dynamic else 0)


def moments_latency(rows: int, *, centred: bool) -> int:
    return (7 if centred else 4) + ceil_log2(rows) + INVERSE_LATENCY


def peak_latency(rows: int) -> int:
    return 4 + ceil_log2(rows) + INVERSE_LATENCY


def maximum_latency(rows: int) -> int:
    """Of the greatest score, and of the token with the greatest logit."""
    return 2 + ceil_log2(rows)


def reciprocal_latency(rows: int) -> int:
    return 3 + ceil_log2(rows) + INVERSE_LATENCY


def sifter_latency(rows: int) -> int:
    return 5 + ceil_log2(rows)


def histogram_period(rows: int) -> int:
    """The beats of each group of a probe, as a histogram takes two logits a cycle."""
    return ceiling(rows, 2)


def marking_cycles(vocabulary: int, seen: int) -> int:
    """That `MARK` waits with a penalty: to divide by it, to clear the marks, and for each id seen."""
    return 1 + DIVISION_CYCLES + ceiling(vocabulary, MARKS_A_WORD) + 2 * (seen + 1)


def guessing_cycles(ids: int) -> int:
    """That `GUESS` waits, to search a context of so many."""
    return ids + 4


def step_weight_latency(*, survival: bool) -> int:
    return SIGMOID_LATENCY + (3 if survival else 2)


def halting_latency(*, survival: bool) -> int:
    """Until the position's record has been written and read again."""
    return step_weight_latency(survival=survival) + 3


class Overheads(NamedTuple):
    """The cycles that are neither beats nor delays."""

    start: int  # from a request's last beat to the cycle that decides the first instruction
    control: int  # of each control instruction
    drain: int  # from the last beat that is issued to the reply's last


@dataclass(frozen=True)
class Timing:
    """One core's timetable."""

    # From a beat:
    address: int  # the matrix and the operand are read
    vector_address: int  # A vector is read this late, so it waits for the vector stage and not for the lanes.
    command: int  # the vector stage takes its operands and its scalars
    result: int
    # From a result until it, or what is found from the last one, can be used:
    activation: int
    cache: int
    exponent: int
    peak: int
    moments: int
    maximum: int
    reciprocal: int
    step_weight: int
    halting: int
    best: int
    target: int  # the sum of the powers, times the random draw
    drawn: int
    cutoff: int
    reply: int
    last: int  # from the token to whether it ends the reply, and which guesses it refutes
    overheads: Overheads

    @property
    def staging(self) -> int:
        """The idle cycles between a beat that stages an operand and one that reads it."""
        return self.result + self.activation - self.address - 1

    @classmethod
    def of(
        cls,
        geometry: Geometry,
        formats: Formats,
        *,
        slots: int,
        vocabulary: int,
        centred: bool,
        survival: bool,
        general: bool = False,
        drafts: bool = False,
    ) -> "Timing":
        """A layer norm is `centred`, and `survival` is a rule of halting."""
        rows = geometry.rows
        address = picking_latency(slots) + DECODER_LATENCY + (LOOKUP_LATENCY if general else 0)
        command = address + RAM_LATENCY + matrix_latency(geometry, formats) - SUMS_LATE
        result = command + VECTOR_STAGE_LATENCY
        reply = SOFTMAX_LATENCY + TRANSMITTER_LATENCY
        reordering = QUEUE_LATENCY if slots > 1 else 0
        return cls(
            address=address,
            vector_address=command - fetch_latency(formats),
            command=command,
            result=result,
            activation=ACTIVATION_WRITE_LATENCY,
            cache=CACHE_WRITE_LATENCY,
            exponent=EXPONENT_LATENCY,
            peak=peak_latency(rows),
            moments=moments_latency(rows, centred=centred),
            maximum=maximum_latency(rows),
            reciprocal=reciprocal_latency(rows),
            step_weight=step_weight_latency(survival=survival),
            halting=halting_latency(survival=survival),
            best=maximum_latency(rows),
            target=1 + draw_bits(vocabulary),
            cutoff=max(sifter_latency(rows), 1 + draw_bits(vocabulary) - result),  # top-p needs a target
            drawn=3 + ceil_log2(rows),
            reply=reply,
            last=VERDICT_LATENCY if drafts else TRANSMITTER_LATENCY,
            overheads=Overheads(RECEIVER_LATENCY, CONTROL_CYCLES, result + reply + reordering),
        )
