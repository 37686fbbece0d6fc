"""Damage all over an image in external memory, which takes too many requests for a bench in Python."""

import random
from bisect import bisect
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from utgen_golden.integer.model import PORT_CERTAIN
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.random_model import random_model
from utgen_hdl.compiler.flat_image import flat_image
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.export.files import rtl_files
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.memory_port import MemoryPort
from utgen_hdl.rtl.host import registers
from utgen_hdl.rtl.ports import Fault
from utgen_tb.tools import toolchain, verilator

HARNESS = Path(__file__).with_name("damage_harness.cpp")
SIZES = {"width": 8, "heads": 2, "transition": 8, "vocabulary": 9, "max_length": 4, "tied": True}
# Between them: rows by token, position, step and distance, a loop over layers, and a block kept on chip.
KINDS = {
    "translator": (
        {"positions": "relative", "layers": 1, "encoder_layers": 4, "max_steps": 1, "halting": False},
        {"numbers": "dynamic"},
        {"geometry": Geometry(2, 4), "port": MemoryPort(32)},
    ),
    "looped": (
        {"encoder": False, "positions": "rotary", "key_value_heads": 1, "max_steps": 2, "tied": False},
        {"numbers": "static", "weight_bits": 4},
        {"geometry": Geometry(4, 4), "port": MemoryPort(32, buffer=4096), "slots": 2},
    ),
}
IDS = [2, 7]
ERROR_BEAT = "0/0"


class Trial:
    """A core, its own image, and one of other weights."""

    def __init__(self, kind):
        shape, numbers, choices = KINDS[kind]
        own, other = (quantize(random_model(seed, **SIZES | shape), [IDS], **numbers) for seed in (1, 2))
        self.design = compile_for(own, **choices)
        self.image, self.stale = flat_image(self.design), flat_image(replace(self.design, model=other))
        self.right, self.right_if_stale = beats(own), beats(other)
        names = {
            "STATUS": registers.STATUS.offset,
            "BUSY": registers.BUSY.mask,
            "FAULT": registers.FAULT.offset,
        }
        main = "".join(f"#define {name} {value}\n" for name, value in names.items()) + HARNESS.read_text()
        build = verilator.Build("core", optimization=2, main=main)
        self.program = verilator.executable(rtl_files(self.design, "core"), build)
        self.data_start = self.design.window.starts[Memory.CONSTANTS]

    def run(self, images):
        """The beats and the fault for each image, and the words that a request reads from a whole one."""
        start = self.design.model.options.decoder.start
        ids = IDS if self.design.model.encoder else [start, *IDS]
        with toolchain.scratch({"images": np.stack([self.image, *images, self.image]).tobytes()}) as folder:
            arguments = map(str, [len(self.image), self.data_start, *ids])
            *lines, read = toolchain.check([self.program, "images", *arguments], folder).splitlines()
        before, *outcomes, after = [(words[:-1], Fault(int(words[-1]))) for words in map(str.split, lines)]
        assert before == after == (self.right, Fault.NONE)
        return outcomes, {int(word) for word in read.split() if 4 * int(word) < len(self.image)}


def beats(model):
    [reply] = model.decode([IDS])
    tokens = zip(reply.tokens, reply.probabilities, reply.steps, strict=True)
    return [f"{round(p * PORT_CERTAIN) << 16 | token}/{steps}" for token, p, steps in tokens]


def is_cut_short(outcome, right):
    (*tokens, last), fault = outcome
    return (last, fault) == (ERROR_BEAT, Fault.IMAGE) and tokens == right[: len(tokens)]


@pytest.fixture(scope="module", params=KINDS)
def trial(request):
    return Trial(request.param)


def test_a_flipped_bit_in_any_word_that_is_read_ends_the_reply(trial):
    draw = random.Random(0)
    count = len(trial.image) // 4
    words = draw.sample(range(count), min(count, 600))
    images = np.tile(trial.image, (len(words), 1))
    for image, word in zip(images, words, strict=True):
        image.view("<u4")[word] ^= 1 << draw.randrange(32)
    outcomes, read = trial.run(images)
    for word, outcome in zip(words, outcomes, strict=True):
        if word in read:
            assert is_cut_short(outcome, trial.right), f"Word {word}"
        else:
            assert outcome == (trial.right, Fault.NONE), f"Word {word}"

    window = trial.design.window
    regions = sorted(window.starts[memory] // 4 for memory in trial.design.config.rings.values())
    assert {bisect(regions, word) for word in read & set(words)} == set(range(len(regions) + 1))
    assert any(len(reply) > 1 and fault is Fault.IMAGE for reply, fault in outcomes), "None followed a token"


def test_swapped_blocks_end_the_reply(trial):
    draw, images = random.Random(0), []
    for size in (4, 8, 16, 64, 256, 512) * 25:
        blocks = trial.image.copy()
        one, other = (slice(at * size, at * size + size) for at in draw.sample(range(len(blocks) // size), 2))
        blocks[one], blocks[other] = trial.image[other], trial.image[one]
        images.append(blocks)
    outcomes, read = trial.run(images)
    for image, outcome in zip(images, outcomes, strict=True):
        is_read = read & {*np.flatnonzero(image != trial.image) // 4}
        assert is_cut_short(outcome, trial.right) if is_read else outcome == (trial.right, Fault.NONE)


def test_a_stale_part_never_mixes_two_models(trial):
    """The part has either end of the image, or neither."""
    draw, size = random.Random(0), len(trial.image)
    cuts = [*range(0, trial.data_start, 32), *range(trial.data_start, size, 128)]
    parts = [*((0, cut) for cut in cuts), *((cut, size) for cut in cuts)]
    parts += [sorted((draw.choice(cuts), draw.randrange(size))) for _ in range(150)]
    images = [np.concatenate([trial.image[:a], trial.stale[a:b], trial.image[b:]]) for a, b in parts]
    # Each memory is whole, and has its own checksums. Only the digest in them shows that this is no image.
    window, stale_weights = trial.design.window, trial.image.copy()
    *_, before, own = sorted(4 * table.end for table in window.checksums.values())
    for part in (slice(before, own), slice(window.starts[Memory.WEIGHTS], None)):
        stale_weights[part] = trial.stale[part]
    outcomes, _ = trial.run([*images, stale_weights, trial.stale])
    assert outcomes[-2] == ([ERROR_BEAT], Fault.IMAGE)
    assert outcomes[-1] == (trial.right_if_stale, Fault.NONE) != (trial.right, Fault.NONE)
    for part, outcome in zip(parts, outcomes, strict=False):
        either = (trial.right, trial.right_if_stale)
        assert any(is_cut_short(outcome, right) or outcome == (right, Fault.NONE) for right in either), part
    assert sum(fault is Fault.IMAGE for _, fault in outcomes) > 0.9 * len(parts)
