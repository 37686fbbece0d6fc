"""The board's top, simulated through its serial pins at the real clock and baud rate."""

import pytest

import utgen
from utgen.commands.board import DEFAULT_LANES, TOP, board_files
from utgen.cores.subject import Subject
from utgen_golden.model.options import Options
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_model
from utgen_hdl.board.ulx3s import constraints
from utgen_tb.simulator import simulate

REFUSED = "(too long, or an unknown symbol)"


def converse(model, lanes, exchanges, **options):
    files = board_files(Subject(model).design(lanes), model)
    simulate(files, TOP, "utgen_tb.host.board_bench", job=exchanges, **options).check()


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
