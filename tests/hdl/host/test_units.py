"""Each unit behind the AXI4-Lite port, under both simulators and from unknown power-up values."""

import random
from dataclasses import asdict, replace

import numpy as np
import pytest

from utgen_golden.model.options import MAX_LENGTH
from utgen_golden.model.tensors import MAX_VOCABULARY, MAX_WIDTH
from utgen_hdl.compiler.images import Image
from utgen_hdl.export.verilog import convert
from utgen_hdl.rtl.host import registers
from utgen_hdl.rtl.host.axi_lite import AxiLiteSlave
from utgen_hdl.rtl.host.counters import Counters
from utgen_hdl.rtl.host.interface import HostInterface
from utgen_hdl.rtl.host.loader import Loader, ram_words, sealed
from utgen_hdl.rtl.host.profile import Profile
from utgen_hdl.rtl.host.windows import ReplyWindow, VectorWindow
from utgen_hdl.rtl.ports import id_bits
from utgen_tb.tools.simulator import SIMULATORS, simulate

PROFILE = Profile(
    fingerprint=0x1A3B57C1,
    threshold=32440,
    rows=4,
    width=6,
    vocabulary=11,
    max_tokens=5,
    max_steps=3,
    has_encoder=True,
    images=((72, 3), (64, 2), (9, 1), (32, 4)),
)
EDGES = replace(PROFILE, rows=1, width=2, vocabulary=8, max_tokens=2, max_steps=2, has_encoder=False)

_draw = random.Random(0)
CONTENTS = [[_draw.getrandbits(width) for _ in range(depth)] for width, depth in PROFILE.images]
IMAGES = [
    Image("ram", np.array(words, object)[:, None], width)
    for words, (width, _) in zip(CONTENTS, PROFILE.images, strict=True)
]
WORDS = sealed(ram_words(IMAGES), PROFILE.fingerprint)

UNITS = {
    "slave": (lambda profile: AxiLiteSlave(), "axi_lite_bench", None),
    "loader": (lambda profile: Loader(profile, builtin=False), "loader_bench", None),
    "counters": (Counters, "counters_bench", None),
    "reply_window": (ReplyWindow, "windows_bench", "reply_window"),
    "vector_window": (VectorWindow, "windows_bench", "vector_window"),
    "interface": (lambda profile: HostInterface(profile, builtin=False), "interface_bench", None),
}


def run(component, bench, simulator, tests=None, profile=PROFILE, builtin=False):
    job = {"profile": asdict(profile), "words": WORDS, "contents": CONTENTS, "builtin": builtin}
    files = convert(component, "unit", initial_values=builtin)
    bench = f"utgen_tb.host.{bench}"
    simulate(files, "unit", bench, simulator=simulator, job=job, tests=tests, random_state=True).check()


@pytest.mark.parametrize("simulator", SIMULATORS)
@pytest.mark.parametrize("unit", UNITS)
def test_unit(unit, simulator):
    build, bench, tests = UNITS[unit]
    run(build(PROFILE), bench, simulator, tests)


def test_loader_of_a_core_with_built_in_weights():
    run(Loader(PROFILE, builtin=True), "loader_bench", "icarus", builtin=True)


def test_registers_of_a_decoder_with_one_row():
    run(HostInterface(EDGES, builtin=False), "interface_bench", "icarus", "addresses|windows", EDGES)


def test_registers_of_a_core_with_wide_ids():
    wide = replace(PROFILE, vocabulary=70000, id_bits=32)
    run(HostInterface(wide, builtin=False), "interface_bench", "icarus", "addresses|windows", wide)


def test_an_image_is_the_rams_words_and_a_checksum_between_two_fingerprints():
    assert len(WORDS) == 3 + 9 + 4 + 1 + 4
    assert WORDS[0] == WORDS[-1] == PROFILE.fingerprint
    assert WORDS[1:4].tolist() == [CONTENTS[0][0] >> shift & 0xFFFFFFFF for shift in (64, 32, 0)]


@pytest.mark.parametrize("vocabulary", [1 << 16, MAX_VOCABULARY])
def test_the_largest_windows_do_not_overlap(vocabulary):
    sizes = {"vocabulary": vocabulary, "id_bits": id_bits(vocabulary), "max_tokens": MAX_LENGTH}
    largest = replace(PROFILE, width=MAX_WIDTH, **sizes)
    ends = [(each.offset, each.offset + 4 * each.words) for each in registers.register_map(largest)]
    bounds = [bound for pair in ends for bound in pair]
    assert bounds == sorted(bounds)
    assert bounds[-1] <= 1 << registers.ADDRESS_BITS
