import json
import random
from pathlib import Path

import numpy as np
import pytest

from utgen_golden.formats.model_folder import read_model
from utgen_golden.model.options import HaltingOptions
from utgen_golden.model.weights import Norm
from utgen_golden.reference.equations import Run, halt, mix, normalize, sigmoid, softmax
from utgen_golden.reference.random_model import draw_model, random_inputs, random_model
from utgen_golden.support.errors import InputError

DATA = Path(__file__).parents[1] / "data"
NAMES = ["g2p-64", "t2t-defaults", "t2t-fixed-steps", "t2t-post", "t2t-sepconv"]
NAMES += ["torch-odd-sizes", "torch-plain", "torch-two-layer-loop"]


@pytest.mark.parametrize("name", NAMES)
def test_matches_outputs_computed_by_other_code(name):
    model = read_model(DATA / name)
    cases = json.loads((DATA / name / "expected.json").read_text())
    assert cases
    for case in cases:
        out = model.forward(case["source"], case["decoder_input"])
        np.testing.assert_allclose(out.logits, case["logits"], atol=1e-4, rtol=0)
        assert out.encoder_steps.tolist() == case["encoder_steps"]
        assert out.decoder_steps.tolist() == case["decoder_steps"]


def ponder(probabilities, outputs, *, kind="sum", remainder_at_cap=True, threshold=0.99):
    """One position's steps, remainder and output."""
    rule = HaltingOptions(threshold=threshold, halted="copy", mix=kind, remainder_at_cap=remainder_at_cap)
    y, total, running, steps, remainder = np.zeros(1), np.zeros(1), np.ones(1, bool), 0, 0
    for step, (p, new) in enumerate(zip(probabilities, outputs, strict=True), start=1):
        steps += running[0]
        stop, g = halt(np.array([p]), total, running, rule, at_cap=step == len(outputs))
        y = mix(y, np.array([new]), g, running, rule)
        total, remainder, running = total + g, remainder + (g * stop)[0], running & ~stop
    return steps, remainder, y[0]


@pytest.mark.parametrize(("kind", "output"), [("sum", 2.75), ("blend", 2.34375), ("last", 4)])
def test_each_mix_has_its_own_result(kind, output):
    assert ponder([0.25, 0.25, 0.75, 0.5], [1, 2, 4, 100], kind=kind) == (3, 0.5, output)


@pytest.mark.parametrize(("p", "steps"), [(1, 1), (0.5, 2), (0.125, 4)])
def test_depth_follows_the_halting_probability(p, steps):
    assert ponder([p] * 4, [1] * 4)[0] == steps


def test_a_total_must_exceed_the_threshold():
    assert ponder([0.5, 0.5], [1, 1], threshold=0.5)[0] == 2
    assert ponder([np.nextafter(0.5, 1), 0.5], [1, 1], threshold=0.5)[0] == 1


def test_the_last_step_takes_the_remainder_only_if_asked():
    assert ponder([0.125] * 4, [1] * 4) == (4, 0.625, 1)
    assert ponder([0.125] * 4, [1] * 4, remainder_at_cap=False) == (4, 0, 0.5)


def test_softmax_and_sigmoid_survive_extremes():
    np.testing.assert_allclose(softmax(np.array([0.0, 0, -1])), [0.422, 0.422, 0.155], atol=1e-3)
    with np.errstate(over="raise"):
        assert softmax(np.array([-1e9, 1e9, -np.inf])).tolist() == [0, 1, 0]
        assert sigmoid(np.array([-1e9, 0, 1e9])).tolist() == [0, 0.5, 1]


def test_norms():
    row, plain = np.array([1.0, 2, 3, 4]), Norm(np.ones(4), np.zeros(4))
    layer, rms = random_model().options, random_model(norm="rms").options
    for scale in (1, 16, 1 / 16):
        result = normalize(row * scale, plain, layer)
        np.testing.assert_allclose(result, [-1.342, -0.447, 0.447, 1.342], atol=2e-3)
    assert normalize(np.full(4, 7.0), Norm(np.ones(4), row), layer).tolist() == row.tolist()
    np.testing.assert_allclose(normalize(row, plain, rms), row / 7.5**0.5, atol=1e-5)


@pytest.mark.parametrize("seed", range(150))
def test_cached_equals_parallel_with_mixed_depths(seed):
    model, draw = draw_model(seed), random.Random(seed)
    limits = model.options.decoder
    source = random_inputs(model, 3, seed)[draw.randrange(3)] if model.encoder else []
    ids = [draw.randrange(len(model.target_symbols)) for _ in range(limits.max_length)]
    depths = [draw.choice([1, limits.max_steps, draw.randint(1, limits.max_steps)]) for _ in ids]

    parallel = model.forward(source, ids, depths={"decoder": depths})
    run = Run(model.decoder, model.options, parallel.memory)
    cached = [run.advance([id_], [depth]) for id_, depth in zip(ids, depths, strict=True)]

    logits = model.logits(np.concatenate([position.output for position in cached]))
    np.testing.assert_allclose(logits, parallel.logits, atol=1e-8, rtol=0)
    steps = depths if model.options.halting else [limits.max_steps] * len(ids)
    assert [position.steps[0] for position in cached] == parallel.decoder_steps.tolist() == steps


def test_a_deep_position_reads_its_shallow_neighbour_at_every_step():
    model = random_model()
    shallow, deep = (model.forward([1], [0, 1], depths={"decoder": [first, 4]}).logits[1] for first in (1, 4))
    assert np.abs(shallow - deep).max() > 1e-3


def test_later_steps_reuse_a_halted_positions_last_keys_and_values():
    def shared(halted):
        seen = {}
        random_model(encoder=False, layers=2, halted=halted).forward(
            [], [0, 3], depths={"decoder": [2, 4]}, observe=lambda *at: seen.update({at[:2]: at[2]})
        )
        names = [
            f"decoder.layers.{layer}.self_attention.{part}" for layer in (0, 1) for part in ("key", "value")
        ]
        return np.array([[seen[name, step] for name in names] for step in (1, 2, 3, 4)])

    reused, copied = shared("reuse"), shared("copy")  # [steps, tensors, positions, features]
    assert np.array_equal(reused[:2], copied[:2])
    assert (reused[2:, :, 0] == reused[1, :, 0]).all()
    assert (copied[2:, :, 0] != copied[1, :, 0]).all()
    assert (reused[2:, :, 1] != reused[1, :, 1]).all()


def test_reuse_is_refused_with_a_convolution():
    with pytest.raises(InputError, match=r'has a convolution.*give "copy"'):
        random_model(kernels=(3, 3), halted="reuse")


def test_the_observer_sees_every_tensor_at_every_step():
    seen = {}
    out = random_model(kernels=(3, 5)).forward(
        [1, 2], [0, 3, 4], observe=lambda name, step, value: seen.setdefault(name, {}).update({step: value})
    )
    attention = ["", ".input", ".query", ".key", ".value", ".scores", ".weights", ".context", ".sum"]
    transition = ["", ".input", ".depthwise1", ".hidden", ".depthwise2", ".sum"]
    looped = [f"layers.0.{kind}_attention{part}" for kind in ("self", "cross") for part in attention]
    looped += [*(f"layers.0.transition{part}" for part in transition), "state", "halting"]
    expected = dict.fromkeys(looped, (1, 2, 3, 4)) | dict.fromkeys(["embedding", "mixed", "output"], (0,))
    decoder = {name[8:]: tuple(steps) for name, steps in seen.items() if name.startswith("decoder.")}
    assert decoder == expected
    assert seen["logits"][0] is out.logits
    assert seen["encoder.output"][0] is out.memory
    assert seen["decoder.layers.0.cross_attention.weights"][1].shape == (2, 3, 2)
    assert seen["decoder.layers.0.self_attention.scores"][1][0, 0, 1] == -np.inf
