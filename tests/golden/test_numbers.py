"""The integer arithmetic: its one rounding rule, saturation, the tables, and the rows that trip others up."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from utgen_golden import numbers
from utgen_golden.integer.run import Run
from utgen_golden.model.options import Options
from utgen_golden.model.settings import Settings
from utgen_golden.model.tensors import MAX_VOCABULARY, MAX_WIDTH
from utgen_golden.numbers import CERTAIN, Moments
from utgen_golden.operations import IntegerStack, Operation, Role, Scalar, softmax_operations
from utgen_golden.quantizer import LOGIT_UNIT

LEAST, MOST = -32768, 32767
seeded = settings(derandomize=True, database=None, deadline=None)


def compute(operations, norm="layer", setting=None, **tensors):
    """The last operation's result for each row of `tensors`, by the integer model's own machinery."""
    limits = {"max_steps": 1, "max_length": 1, "start": 0}
    options = Options.parse(
        {"heads": 1, "norm": norm, "norm_place": "post", "coordinates": "state", "decoder": limits}
    )
    count = len(next(iter(tensors.values())))
    run = Run(
        IntegerStack("decoder", (), (), (), False), options, setting or Settings(), range(count), 1, None
    )
    run.begin(np.zeros((count, 1), np.int64))
    run.tensors |= {name: np.array(rows, np.int64)[:, None] for name, rows in tensors.items()}
    run.apply_all(operations, run.live)
    return run.tensors[operations[-1].target][:, 0]


def softmax(logits, temperature=0):
    codes = np.clip(np.round(np.array(logits) / LOGIT_UNIT), LEAST, MOST)
    operations = softmax_operations(codes.shape[1], tempered=temperature > 0)
    return compute(operations, setting=Settings.sampling(temperature, 0), logits=codes) / CERTAIN


def float_softmax(logits):
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def normalized(row, norm="layer", bias=0):
    """In units of 2^-12."""
    width = len(row)
    fraction, exponent = math.frexp(Moments(width, norm == "layer").gain * 4096)
    operation = Operation(
        "y",
        "y",
        width,
        source="x",
        scalar=Scalar.NORM,
        shift=numbers.PASS_GUARD - exponent,
        scale=np.full(width, round(fraction * numbers.UNIT_SCALE)),
        bias=np.full((1, width), bias * 4096),
    )
    return compute([operation], norm, x=[row])[0] / 4096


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
    negate = Operation("y", "y", 2, source="x", scale=np.full(2, -numbers.UNIT_SCALE))
    values, saturated = negate.finish(np.array([LEAST, MOST]) << numbers.PASS_GUARD, numbers.ONE, 0)
    assert (values.tolist(), saturated.tolist()) == ([MOST, -MOST], [True, False])


@pytest.mark.parametrize(
    ("role", "top", "counted"), [(Role.KEY, 127, True), (Role.DISTRIBUTION, MOST, False)]
)
def test_saturation_is_counted_unless_it_is_by_design(role, top, counted):
    values, saturated = Operation("y", "y", 1, role).finish(np.array([1 << 40]), numbers.ONE, 0)
    assert (values[0], saturated[0]) == (top, counted)


def test_a_long_dot_product_of_extremes_does_not_wrap():
    # The sum is 2,818,048, and the result has room for it from 2^7 down.
    product = Operation(
        "y", "y", 1, source="x", weight=np.full((1, 172), -128), shift=numbers.PRODUCT_GUARD + 7
    )
    assert compute([product], x=[[-128] * 172]).item() * 128 == 2_818_048


def test_exponential_is_within_a_unit_and_never_falls():
    x = np.arange(-(1 << 17), 1)
    y = numbers.exponential(x)
    assert np.abs(y - CERTAIN * np.exp(x * LOGIT_UNIT)).max() <= 1
    assert (y[0], y[-1], np.diff(y).min()) == (0, CERTAIN, 0)


def test_sigmoid_is_within_its_bound_symmetric_and_never_falls():
    x = np.arange(LEAST, MOST + 1)
    y = numbers.sigmoid(x)
    assert np.abs(y / CERTAIN - 1 / (1 + np.exp(-x * LOGIT_UNIT))).max() <= 0.003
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
    logits = np.round(logits / LOGIT_UNIT) * LOGIT_UNIT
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
    weigh = Operation("y", "y", 3, source="x", scalar=Scalar.GATE)
    factor = numbers.gate_factor(np.array([round(gate * CERTAIN) for gate in gates]))
    shares, _ = weigh.finish(np.array([1, 2, 4]) * 1024 << numbers.PASS_GUARD, factor, 0)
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


def test_a_draw_gives_each_id_its_share_and_the_best_what_rounding_left():
    distribution = np.array([100, 0, 32000, 600])
    tokens = [
        int(numbers.draw(distribution, value << 17, np.array(2)))
        for value in (0, 99, 100, 32099, 32100, 32699, 32700)
    ]
    assert tokens == [0, 0, 2, 2, 3, 3, 2]


def test_neighbouring_seeds_draw_evenly():
    counts = np.bincount([numbers.next_random(seed) >> 28 for seed in range(4096)], minlength=16)
    assert ((counts - 256) ** 2 / 256).sum() < 37.7  # chi-squared with 15 degrees of freedom, at 0.1%


def test_the_ports_probability_spans_its_range():
    assert numbers.port_probability(np.array([0, 1 << 14, MOST])).tolist() == [0, 32769, 65535]
