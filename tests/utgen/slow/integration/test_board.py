"""The board's top, simulated through its serial pins at the real clock and baud rate."""

import re
from importlib import import_module
from importlib.resources import files

import pytest
from litedram import modules

import utgen
from utgen.analysis.boards import BOARDS
from utgen.commands.board import DEFAULT_LANES, TOP, board_files
from utgen.cores.subject import Subject
from utgen_golden.model.options import Options
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_model
from utgen_hdl.rtl.board.ulx3s import constraints
from utgen_tb.tools.simulator import simulate

REFUSED = "(too long, or an unknown symbol)"


def converse(model, lanes, exchanges, **options):
    sources = board_files(Subject(model).design(lanes), model)
    simulate(sources, TOP, "utgen_tb.board.board_bench", job=exchanges, **options).check()


@pytest.mark.long
def test_a_word_typed_to_g2p_is_answered_with_its_phonemes():
    said = {result.input: result.text for result in utgen.decode("g2p", ["cab", "add", "a"])}
    assert said["cab"] == "K AE B"
    long = "a" * 21
    exchanges = [
        {"typed": "cab\r", "shown": f"cab\r\n{said['cab']}\r\n"},
        {"typed": "\x7f Ada\bd \n", "shown": f"Ada\b \bd\r\n{said['add']}\r\n"},
        {"typed": "\r\n", "shown": "\r\n"},
        {"typed": f"aé\r{long}\r", "shown": f"aé\r\n{REFUSED}\r\n{long}\r\n{REFUSED}\r\n"},
        {"typed": "dd", "shown": "dd", "then_reset": True},
        {"typed": "a\r\ncab\r\n", "shown": f"a\r\n{said['a']}\r\ncab\r\n{said['cab']}\r\n"},
    ]
    converse(utgen.load("g2p"), DEFAULT_LANES, exchanges, optimization=2)


def test_a_decoder_only_model_takes_a_prompt_or_none():
    model = random_model(1, width=4, transition=4, vocabulary=3, max_length=2, max_steps=1, encoder=False)
    keys = model.options.model_dump(exclude_none=True)
    keys["decoder"]["symbols"] = ["^", "x", "y"]
    model = Model(Options.parse(keys), model.tensors, ["x", "y"])
    empty, prompted = (result.text for result in utgen.decode(model, ["", "y"]))
    exchange = {"typed": "\ry\r", "shown": f"\r\n{empty}\r\ny\r\n{prompted}\r\n"}
    converse(model, 2, [exchange], simulator="icarus")


def test_the_revision_decides_the_pin_that_keeps_the_esp32_out_of_its_boot_loader(tmp_path):
    assert '"wifi_gpio0" SITE "L2"' in constraints("3.0")
    assert '"wifi_gpio0" SITE "F1"' in constraints("3.1")
    with pytest.raises(utgen.InputError, match=r"revision is '2'; give '3\.0' or '3\.1'"):
        utgen.board("reverse", tmp_path / "board", revision="2")


def test_what_the_board_cannot_take_is_refused_before_synthesis(speller, tmp_path):
    with pytest.raises(utgen.InputError, match="one ASCII character"):
        utgen.board(random_model(), tmp_path / "board")
    with pytest.raises(utgen.InputError, match=r"DSPs, and the LFE5U-85F has 156"):
        utgen.board(speller(0), tmp_path / "board", lanes=160)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "module", "transfers"),  # of a cycle
    [
        ("ulx3s", "radiona_ulx3s", 1),
        ("orangecrab", "gsd_orangecrab", 4),
        ("ecpix5", "lambdaconcept_ecpix5", 4),
        ("butterstick", "gsd_butterstick", 4),
        ("arty", "digilent_arty", 8),
    ],
)
def test_a_boards_clock_and_memory_are_the_defaults_of_litex_boards(name, module, transfers):
    target = (files("litex_boards") / "targets" / f"{module}.py").read_text()
    clock_mhz = int(re.search(r'"--sys-clk-freq", +default=(\d+)e6', target)[1])
    chip = getattr(modules, re.search(r'(?:default="|module += )(MT\w+)', target)[1])
    platform = import_module(f"litex_boards.platforms.{module}").Platform()
    pins = platform.request("sdram" if transfers == 1 else "ddram")
    ranks, width = len(getattr(pins, "cs_n", [0])), len(pins.dq) // 8

    board = BOARDS[name]
    assert board.clock_mhz == clock_mhz
    assert board.mebibytes << 20 == ranks * chip.nbanks * chip.nrows * chip.ncols * width
    assert 0.85 < board.bandwidth / (clock_mhz * transfers * width) < 1
