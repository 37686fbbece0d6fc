"""Each unit behind the AXI4-Lite port, under both simulators and from unknown power-up values."""

import random
from dataclasses import replace

import numpy as np
import pytest
from pydantic import TypeAdapter

from utgen_golden.model.options import MAX_LENGTH
from utgen_golden.model.tensors import MAX_VOCABULARY, MAX_WIDTH
from utgen_golden.numbers import STATIC, Moments
from utgen_hdl.compiler.images import Image
from utgen_hdl.compiler.load_image import ram_words, sealed
from utgen_hdl.config import Config, Limits
from utgen_hdl.export.verilog import convert
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.rtl.host import registers
from utgen_hdl.rtl.host.axi_lite import AxiLiteSlave
from utgen_hdl.rtl.host.counters import Counters
from utgen_hdl.rtl.host.interface import HostInterface
from utgen_hdl.rtl.host.loader import Loader
from utgen_hdl.rtl.host.windows import ReplyWindow, VectorWindow
from utgen_tb.tools.simulator import SIMULATORS, simulate

CONFIG = Config(
    geometry=Geometry(4, 4),
    formats=STATIC,
    width=6,
    source_vocabulary=2,
    vocabulary=11,
    encoder=Limits(max_length=5, max_steps=3),
    decoder=Limits(max_length=5, max_steps=3),
    ram_depths={},
    image_sizes={
        Memory.WEIGHTS: (72, 3),
        Memory.SCALES: (64, 2),
        Memory.BIASES: (9, 1),
        Memory.CONSTANTS: (32, 4),
    },
    moments=Moments(6, centred=True),
    fingerprint=0x1A3B57C1,
    threshold=32440,
)
EDGES = replace(CONFIG, geometry=Geometry(1, 1), width=2, vocabulary=8, encoder=None, decoder=Limits(2, 2))

_draw = random.Random(0)
CONTENTS = [[_draw.getrandbits(width) for _ in range(depth)] for width, depth in CONFIG.image_sizes.values()]
IMAGES = [
    Image("ram", np.array(words, object)[:, None], width)
    for words, (width, _) in zip(CONTENTS, CONFIG.image_sizes.values(), strict=True)
]
WORDS = sealed(ram_words(IMAGES), CONFIG.fingerprint)

UNITS = {
    "slave": (lambda config: AxiLiteSlave(), "axi_lite_bench", None),
    "loader": (lambda config: Loader(config, builtin=False), "loader_bench", None),
    "counters": (Counters, "counters_bench", None),
    "reply_window": (ReplyWindow, "windows_bench", "reply_window"),
    "vector_window": (VectorWindow, "windows_bench", "vector_window"),
    "interface": (lambda config: HostInterface(config, builtin=False), "interface_bench", None),
}


def run(component, bench, simulator, tests=None, config=CONFIG, builtin=False):
    job = {
        "config": TypeAdapter(Config).dump_python(config, mode="json"),
        "words": WORDS,
        "contents": CONTENTS,
        "builtin": builtin,
    }
    files = convert(component, "unit", initial_values=builtin)
    bench = f"utgen_tb.host.{bench}"
    simulate(files, "unit", bench, simulator=simulator, job=job, tests=tests, random_state=True).check()


@pytest.mark.parametrize("simulator", SIMULATORS)
@pytest.mark.parametrize("unit", UNITS)
def test_unit(unit, simulator):
    build, bench, tests = UNITS[unit]
    run(build(CONFIG), bench, simulator, tests)


def test_loader_of_a_core_with_built_in_weights():
    run(Loader(CONFIG, builtin=True), "loader_bench", "icarus", builtin=True)


def test_registers_of_a_decoder_with_one_row():
    run(HostInterface(EDGES, builtin=False), "interface_bench", "icarus", "addresses|windows", EDGES)


def test_registers_of_a_core_with_wide_ids():
    wide = replace(CONFIG, vocabulary=70000)
    run(HostInterface(wide, builtin=False), "interface_bench", "icarus", "addresses|windows", wide)


def test_an_image_is_the_rams_words_and_a_checksum_between_two_fingerprints():
    assert len(WORDS) == 3 + 9 + 4 + 1 + 4
    assert WORDS[0] == WORDS[-1] == CONFIG.fingerprint
    assert WORDS[1:4].tolist() == [CONTENTS[0][0] >> shift & 0xFFFFFFFF for shift in (64, 32, 0)]


@pytest.mark.parametrize("vocabulary", [1 << 16, MAX_VOCABULARY])
def test_the_largest_windows_do_not_overlap(vocabulary):
    sizes = {"vocabulary": vocabulary, "decoder": Limits(MAX_LENGTH, 3)}
    largest = replace(CONFIG, width=MAX_WIDTH, **sizes)
    ends = [(each.offset, each.offset + 4 * each.words) for each in registers.register_map(largest)]
    bounds = [bound for pair in ends for bound in pair]
    assert bounds == sorted(bounds)
    assert bounds[-1] <= 1 << registers.ADDRESS_BITS
