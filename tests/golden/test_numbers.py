"""The integer arithmetic: its one rounding rule, saturation, the tables, and the rows that trip others up."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from utgen_golden import numbers
from utgen_golden.integer.machine import Job
from utgen_golden.integer.matrices import Matrices
from utgen_golden.integer.run import Run
from utgen_golden.integer.vector_stage import vector_stage
from utgen_golden.ir.fused import Feed, Fused, Rounding, Scalar
from utgen_golden.ir.program import Program, Region, Side
from utgen_golden.ir.values import Constant, Kind, Table, Value
from utgen_golden.model.options import Options
from utgen_golden.model.settings import Settings
from utgen_golden.model.tensors import MAX_VOCABULARY, MAX_WIDTH
from utgen_golden.numbers import CERTAIN, DYNAMIC, STATIC, Moments
from utgen_golden.passes.scales import LOGIT_SCALE
from utgen_golden.passes.selection import add_selection

LEAST, MOST = -32768, 32767
seeded = settings(derandomize=True, database=None, deadline=None)


def empty_program(x, norm="layer"):
    limits = {"max_steps": 1, "max_length": 1, "start": 0}
    options = Options.parse(
        {"heads": 1, "norm": norm, "norm_place": "post", "coordinates": "state", "decoder": limits}
    )
    return Program(options, x.size, 1, None, Side("decoder", True, 1, 1, *[Region()] * 4, (), x), ())


def compute(operations, rows, norm="layer", setting=None, formats=STATIC):
    """The last operation's result for each row of the first one's source."""
    program = empty_program(x := operations[0].source, norm)
    job = Job(program, formats, Matrices(), setting or Settings(), np.arange(len(rows)), None)
    run = Run(job, program.decoder, 1)
    run.begin(np.zeros((len(rows), 1), np.int64))
    run.tensors[x] = np.array(rows, np.int64)[:, None, None]
    run.apply_all(operations)
    return run.tensors[operations[-1].target][:, 0, 0]


def finished(wide, kind=Kind.OWN, factor=numbers.ONE, scale=None):
    return vector_stage(
        Fused(Value("y", len(wide), kind)), np.array(wide), factor, scale, None, STATIC, None
    )[:2]


def softmax(logits, temperature=0):
    codes = np.clip(np.round(np.array(logits) / LOGIT_SCALE), LEAST, MOST)
    program = add_selection(empty_program(Value("logits", codes.shape[1], Kind.LOGIT)))
    operations = list(program.sampled if temperature else program.greedy)
    return compute(operations, codes, setting=Settings.sampling(temperature, 0)) / CERTAIN


def float_softmax(logits):
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def normalized(row, norm="layer", bias=0):
    """In units of 2^-12."""
    width = len(row)
    fraction, exponent = math.frexp(Moments(width, norm == "layer").gain * 4096)
    x = Value("x", width)
    operation = Fused(
        Value("y", width),
        Feed.VECTOR,
        x,
        scalar=Scalar.NORM,
        measured=x,
        gains=Table(Constant.of(np.full((1, width), round(fraction * numbers.UNIT_SCALE)))),
        bias=Table(Constant.of(np.full((1, width), bias * 4096))),
        rounding=Rounding(numbers.VECTOR_GUARD - exponent),
    )
    return compute([operation], [row], norm)[0] / 4096


def test_halves_go_up():
    assert numbers.round_shift(np.array([1, 3, 5, -1, -3, -5]), 1).tolist() == [1, 2, 3, 0, -1, -2]
    assert numbers.round_shift(np.array([LEAST, MOST]), 16).tolist() == [0, 0]
    assert numbers.round_shift(np.array([LEAST, MOST]), 0).tolist() == [LEAST, MOST]


@seeded
@given(st.integers(-(1 << 60), 1 << 60), st.integers(0, 63))
def test_rounding_is_to_the_nearest(x, amount):
    assert numbers.round_shift(x, amount) == math.floor(Fraction(x, 1 << amount) + Fraction(1, 2))


@pytest.mark.parametrize("bits", [8, 16, 18])
def test_saturation_never_wraps_and_says_where(bits):
    limit = 1 << bits - 1
    x = np.array([-(1 << 50), -limit - 1, -limit, 0, limit - 1, limit, 1 << 50])
    values, changed = numbers.saturate(x, bits)
    assert values.tolist() == [-limit] * 3 + [0] + [limit - 1] * 3
    assert changed.tolist() == [True, True, False, False, False, True, True]


def test_negating_the_most_negative_code_saturates():
    values, saturated = finished(np.array([LEAST, MOST]) << numbers.VECTOR_GUARD, scale=-numbers.UNIT_SCALE)
    assert (values.tolist(), saturated.tolist()) == ([MOST, -MOST], [True, False])


@pytest.mark.parametrize(
    ("kind", "top", "counted"), [(Kind.CACHED, 127, True), (Kind.PROBABILITY, MOST, False)]
)
def test_saturation_is_counted_unless_it_is_by_design(kind, top, counted):
    values, saturated = finished([1 << 40], kind)
    assert (values[0], saturated[0]) == (top, counted)


def product(weights, shift):
    weight = Constant.of(np.array([weights]))
    return Fused(
        Value("y", 1), Feed.WEIGHTS, Value("x", len(weights)), weight=weight, rounding=Rounding(shift)
    )


def test_a_long_dot_product_of_extremes_does_not_wrap():
    # The sum is 2,818,048, and the result has room for it from 2^7 down.
    operation = product([-128] * 172, STATIC.product_guard + 7)
    assert compute([operation], [[-128] * 172]).item() * 128 == 2_818_048


@pytest.mark.parametrize("bits", range(0, 17, 4))
def test_a_dynamic_product_keeps_16_bits_of_its_input_at_any_size(bits):
    operation = product([1, 1], DYNAMIC.product_guard - DYNAMIC.spare_bits)
    assert compute([operation], [[20_001 << bits, -3 << bits]], formats=DYNAMIC).item() == 19_998 << bits


@pytest.mark.parametrize("activation", numbers.GATES)
def test_a_gate_is_within_its_bound(activation):
    gate = numbers.GATES[activation]
    x = np.linspace(-12, 12, 20_001)
    assert (
        np.abs(gate(numbers.to_integers(x / gate.step)) / numbers.UNIT_SCALE - gate.exact(x)).max() <= 0.0021
    )


def test_exponential_is_within_a_unit_and_never_falls():
    x = np.arange(-(1 << 17), 1)
    y = numbers.exponential(x)
    assert np.abs(y - CERTAIN * np.exp(x * LOGIT_SCALE)).max() <= 1
    assert (y[0], y[-1], np.diff(y).min()) == (0, CERTAIN, 0)


def test_sigmoid_is_within_its_bound_symmetric_and_never_falls():
    x = np.arange(LEAST, MOST + 1)
    y = numbers.sigmoid(x)
    assert np.abs(y / CERTAIN - 1 / (1 + np.exp(-x * LOGIT_SCALE))).max() <= 0.003
    assert (y[1:] + y[:0:-1] == CERTAIN).all()
    assert y[0] >= 0 and np.diff(y).min() == 0


@seeded
@given(
    st.sampled_from([numbers.reciprocal, numbers.inverse_root]),
    st.integers(1, (1 << 53) - 1),
    st.integers(0, 52),
)
def test_inverses_are_within_a_thousandth(function, bits, dropped):
    x = max(1, bits >> dropped)
    mantissa, exponent = function(np.array(x))
    assert mantissa < 1 << numbers.MANTISSA_FRACTION
    assert mantissa / 2.0 ** (16 + exponent) == pytest.approx(x ** (-1 / function.degree), rel=1e-3)


def test_softmax_against_float_on_normal_logits():
    logits = np.random.default_rng(0).normal(0, 2, (16_384, 16))
    errors = np.abs(softmax(logits) - float_softmax(logits))
    print(f"softmax error: mean {errors.mean():.2e}, maximum {errors.max():.2e}")
    assert errors.mean() <= 2e-4
    assert errors.max() <= 2e-3


@pytest.mark.parametrize(
    ("logits", "expected"),
    [
        ([0, 0, -1], [0.422, 0.422, 0.155]),
        ([-1000, 1000, -1000, -1000], [0, 1, 0, 0]),
        ([-1000] * 5, [0.2] * 5),
        ([3], [1]),
    ],
)
def test_softmax_of_awkward_rows(logits, expected):
    assert softmax([logits])[0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("length", [1, 2, 3, 72, 4096, MAX_VOCABULARY])
def test_a_distribution_sums_to_one(length):
    """To within the reciprocal's thousandth and half a unit for each element."""
    rows = np.random.default_rng(length).normal(0, [[0], [0.1], [2], [50]], (4, length))
    shares = softmax(rows)
    assert shares.min() >= 0 and shares.max() <= 1
    assert np.abs(shares.sum(axis=1) - 1).max() <= 1.1e-3 + length / 2 / CERTAIN


@pytest.mark.parametrize("temperature", [0.25, 1, 4])
def test_temperature_divides_the_logits(temperature):
    logits = np.random.default_rng(1).normal(0, 2, (200, 16))
    logits = np.round(logits / LOGIT_SCALE) * LOGIT_SCALE
    assert np.abs(softmax(logits, temperature) - float_softmax(logits / temperature)).max() <= 2e-3


@pytest.mark.parametrize("times", [1 / 16, 1, 16])
def test_norm_does_not_depend_on_scale(times):
    row = [round(x * 256 * times) for x in (1, 2, 3, 4)]
    assert normalized(row) == pytest.approx([-1.342, -0.447, 0.447, 1.342], abs=2e-3)
    assert normalized(row, "rms") == pytest.approx([0.365, 0.730, 1.095, 1.461], abs=2e-3)


@pytest.mark.parametrize("width", [2, 6, 96, 130, MAX_WIDTH])
def test_norm_of_constant_rows_and_of_extremes(width):
    for value in (LEAST, -1, 0, 1234, MOST):
        assert normalized([value] * width, bias=3).tolist() == [3] * width
    assert normalized([LEAST, MOST] * (width // 2)) == pytest.approx([-1, 1] * (width // 2), abs=2e-3)


def ponder(probabilities, threshold=32440, remainder_at_cap=True):
    gates = []
    for step, p in enumerate(probabilities, 1):
        at_cap = remainder_at_cap and step == len(probabilities)
        stop, gate = numbers.halt(
            np.array(round(p * CERTAIN)), np.array(sum(gates)), threshold, must_stop=at_cap
        )
        gates.append(int(gate))
        if stop:
            break
    return [gate / CERTAIN for gate in gates]


def test_the_last_step_gets_the_remainder():
    gates = ponder([0.25, 0.25, 0.75, 0.5])
    assert gates == [0.25, 0.25, 0.5]
    factor = numbers.step_weight_factor(np.array([round(gate * CERTAIN) for gate in gates]))
    shares, _ = finished(np.array([1, 2, 4]) * 1024 << numbers.VECTOR_GUARD, factor=factor)
    assert shares.sum() / 1024 == 2.75


@pytest.mark.parametrize(("p", "steps"), [(1, 1), (0.5, 2), (0.125, 4)])
def test_depth_follows_the_halting_probability(p, steps):
    gates = ponder([p] * 4)
    assert (len(gates), sum(gates)) == (steps, 1)


def test_without_a_remainder_at_the_cap_the_weights_fall_short():
    assert ponder([0.125] * 4, remainder_at_cap=False) == [0.125] * 4


@pytest.mark.parametrize(("threshold", "steps"), [(16383, 2), (16384, 3), (16385, 3)])
def test_a_position_stops_only_past_the_threshold(threshold, steps):
    assert len(ponder([0.25] * 4, threshold)) == steps


def test_a_draw_gives_each_id_its_share():
    logits = np.array([-2, -40, 0, -1, -2]) << numbers.LOGIT_FRACTION  # eighths: 1, none, 4, 2 and 1
    for within in (0, (1 << 29) - 1):
        assert [numbers.draw(logits, (eighth << 29) + within) for eighth in range(8)] == [
            0,
            2,
            2,
            2,
            2,
            3,
            3,
            4,
        ]


def test_neighbouring_seeds_draw_evenly():
    counts = np.bincount([numbers.next_random(seed) >> 28 for seed in range(4096)], minlength=16)
    assert ((counts - 256) ** 2 / 256).sum() < 37.7  # chi-squared with 15 degrees of freedom, at 0.1%


def test_the_ports_probability_spans_its_range():
    assert numbers.port_probability(np.array([0, 1 << 14, MOST])).tolist() == [0, 32769, 65535]
