"""One small general core, built once, and the models that it takes or refuses."""

import json
import random
import subprocess
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import pytest

import utgen
from utgen import cli
from utgen.cores.subject import Subject
from utgen.runtime.driver import ErrorBeat
from utgen.runtime.simulator import SimulatorBackend
from utgen.store.folder import read_core
from utgen_golden.model.settings import Settings
from utgen_golden.model.sources import cut, length_of
from utgen_golden.reference.random_model import random_inputs, random_model
from utgen_golden.support.errors import InputError
from utgen_hdl.compiler.image_header import loaded_bytes
from utgen_hdl.compiler.pipeline import compile_model
from utgen_hdl.isa.header import HEADER_WORDS
from utgen_hdl.perf.estimate import estimate
from utgen_hdl.perf.memory_timing import CYCLE_TOLERANCE
from utgen_hdl.rtl.ports import Fault
from utgen_tb.core.checking import MISFITS
from utgen_tb.core.succession import Guest, check_succession
from utgen_tb.dram.model import IMAGE_FILE
from utgen_tb.player.session import session
from utgen_tb.tools import toolchain

SIZES = {"general": True, "lanes": 16, "slots": 2, "max_width": 64, "context": 16}
LOOPED = {"encoder": False, "max_length": 6, "max_steps": 3}
OWN_MODELS = {
    "the paper's": {"max_length": 4, "kernels": (3, 3)},
    "a coda that only one slot may reach": LOOPED | {"coda": 1, "start": 2},
    "a window whose ring goes round": LOOPED | {"sliding_window": 3, "max_length": 14, "max_steps": 2},
}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def core(checkpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp("general") / "core"
    return read_core(utgen.generate(checkpoint("llama"), folder, **SIZES))


def guest(name, model, core, weight_bits=8):
    subject = Subject.to_measure(model, core=core.folder, weight_bits=weight_bits)
    longest, shortest = random_inputs(subject.model, 2)
    options = subject.model.options
    nearly = cut(options, longest, max(length_of(options, longest) - 2, 0))
    return Guest(name, subject.design(), [shortest, nearly or shortest], Settings(token_limit=3))


def test_every_family_runs_in_turn_in_both_orders_with_no_reset(core, checkpoint, families):
    models = {family: checkpoint(family) for family in families}
    models |= {name: random_model(**keywords) for name, keywords in OWN_MODELS.items()}
    there = [guest(name, model, core) for name, model in models.items()]
    sampled = replace(Settings.sampling(2.0, seed=5), token_limit=3)
    coded = zip(reversed(models.items()), cycle((4, 5, 6)))
    back = [replace(guest(name, model, core, bits), settings=sampled) for (name, model), bits in coded]
    alone = replace(there[0], inputs=there[0].inputs[-1:])

    guests = [*there, *back, alone, alone]
    checked = check_succession(core.rtl(), core.manifest.top, guests, before=MISFITS)
    checked.simulation.check()
    assert len(checked.cycles) == len(guests)

    loading, loaded = checked.cycles[-2:]
    [reply] = alone.design.model.decode(alone.inputs, alone.settings)
    assert estimate(alone.design, reply).cycles == pytest.approx(loaded, rel=CYCLE_TOLERANCE)
    assert loading > loaded + 4 * len(alone.design.config.program), "A program is loaded only when it is new"


def test_speech_and_encoders_run_between_the_others(core, checkpoint, embedder):
    models = {"whisper": checkpoint("whisper"), "embedder": embedder, "t5": checkpoint("t5")}
    models |= {family: checkpoint(family, num_labels=3) for family in ("distilbert", "roberta", "albert")}
    guests = [guest(name, model, core) for name, model in models.items()]
    guests[0] = replace(guests[0], settings=Settings(token_limit=5))
    check_succession(core.rtl(), core.manifest.top, [*guests, guests[0]]).simulation.check()


def test_the_verilog_owes_nothing_to_the_model_that_it_starts_with(core, checkpoint, tmp_path):
    other = read_core(utgen.generate(checkpoint("t5"), tmp_path / "core", **SIZES))
    assert other.manifest.rows == core.manifest.rows
    assert other.rtl() == core.rtl()


def test_decode_runs_another_model_on_the_cores_own_verilog(core, checkpoint, capsys):
    words = [str(checkpoint("gpt2")), "5 9 3", "--ids", "--max-tokens", "3", "--json"]

    def decoded(*more):
        assert cli.main(["decode", *words, *more]) == 0
        return json.loads(capsys.readouterr().out)["results"][0]

    found, own = decoded("--core", str(core.folder)), decoded()
    assert found.pop("cycles") > 0
    assert own.pop("cycles") is None
    assert found == own


def spoiled(image, end, generator):
    """As a copy goes wrong before the byte `end`: cut short, shifted as by a text mode, or overwritten."""
    at = generator.randrange(end)
    changed = generator.choice(
        [
            image[:at],
            image[:at] + b"\r" + image[at:],
            image[:at] + image[at + 1 :],
            image[:at] + bytes([image[at] ^ 1 << generator.randrange(8)]) + image[at + 1 :],
            image[:at] + generator.randbytes(8) + image[at + 8 :],
        ]
    )
    return changed.ljust(len(image), b"\0")[: len(image)]


def test_the_driver_takes_no_damaged_header(core, tmp_path):
    whole = core.external_image().read_bytes()[: 4 * HEADER_WORDS]
    headers = [whole, *(spoiled(whole, len(whole), random.Random(seed)) for seed in range(1000))]
    compiler = toolchain.companion(toolchain.find("verilator").path, "c++")
    source = Path(__file__).with_name("header_harness.c")
    toolchain.check([compiler, "-x", "c", "-I", core.folder / "driver", "-o", "harness", source], tmp_path)
    run = subprocess.run([tmp_path / "harness"], input=b"".join(headers), capture_output=True, check=True)
    assert run.stdout.split() == [b"ok" if header == whole else b"wrong" for header in headers]


def test_a_spoiled_image_gives_an_error_or_the_right_reply(core):
    """A word that this request never reads can do it no harm."""
    design, whole = core.design(), core.external_image().read_bytes()
    [wanted] = design.model.decode([[5]], settings := Settings(token_limit=1))
    refused = 0
    for seed in range(24):
        end = [4 * HEADER_WORDS, loaded_bytes(design), len(whole)][seed % 3]
        files = core.rtl() | {IMAGE_FILE: spoiled(whole, end, random.Random(seed))}
        with session(files, core.manifest.top, design) as running:
            backend = SimulatorBackend(running, design, print, builtin=True)
            backend.send([5], settings)
            try:
                while (token := backend.receive()) is None:
                    pass
            except ErrorBeat as error:
                assert error.fault in (Fault.IMAGE, Fault.MISFIT), f"seed {seed}"
                refused += 1
            else:
                assert [token.id] == wanted.tokens
    assert refused >= 16


def test_pack_gives_the_memory_that_a_model_needs(core, checkpoint, tmp_path):
    packed = utgen.pack(checkpoint("t5"), core.folder, tmp_path / "t5.bin", weight_bits=4)
    assert packed.memory.image_bytes == (tmp_path / "t5.bin").stat().st_size < packed.memory.bytes


@pytest.mark.parametrize(
    ("keywords", "choices", "message"),
    [
        ({"width": 72}, {}, "a width of 72, and the core's limit is 64; .* --max-width 72"),
        ({"transition": 400}, {}, "a transition of 400, and the core's limit is 384; .* --max-width 67"),
        ({}, {"context": 20}, "a context of 20, and the core's limit is 16; .* --context 20"),
        ({"end": tuple(range(9))}, {}, "9 end ids, and the core's limit is 8; give it a core of its own"),
        ({}, {"numbers": "static"}, "a general core has dynamic numbers"),
    ],
)
def test_pack_names_the_limit_and_the_flag(core, tmp_path, keywords, choices, message):
    with pytest.raises(InputError, match=message):
        utgen.pack(random_model(**keywords), core.folder, tmp_path / "image.bin", **choices)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"max_width": 64}, "--max-width is for a general core"),
        ({"general": True, "memory": "chip"}, "external memory"),
        ({"general": True, "encoder": "host"}, "runs the encoder itself"),
        ({"general": True, "lanes": 12}, "power of two"),
        ({"general": True, "max_instructions": 20}, r"the core's limit is 20; .* --max-instructions \d+"),
    ],
)
def test_choices_that_no_general_core_can_have_are_refused(tmp_path, choices, message):
    with pytest.raises(InputError, match=message):
        utgen.generate(random_model(), tmp_path / "core", **choices)


def test_sizes_that_are_left_open_grow_to_fit_the_model():
    subject = Subject.to_measure(random_model(transition=6200), general=True)
    capacity = compile_model(subject.outline, 16, port=subject.port, general=subject.sizes).capacity
    assert (capacity.width, capacity.positions, capacity.instructions) == (1034, 512, 512)
