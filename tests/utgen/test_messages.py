"""A message about a bad option names the flag that was typed."""

import re

import pytest
import typer

from utgen.cli import app

COMMANDS = typer.main.get_command(app).commands
# Each command's other arguments, and what an option needs beside it before its value is looked at.
ARGUMENTS = {
    "flow": "MODEL -o NEW",
    "generate": "MODEL -o NEW",
    "verify": "CORE",
    "synth": "CORE",
    "signoff": "CORE",
    "decode": "MODEL ab",
    "encode": "MODEL ab",
    "evaluate": "MODEL PAIRS",
    "report": "MODEL -o NEW",
    "info": "MODEL",
    "sweep": "MODEL",
    "bench": "words",
    "pack": "MODEL CORE -o NEW",
    "soc": "MODEL ab",
    "board": "MODEL -o NEW",
    "train": "PAIRS -o NEW",
}
NUMERIC = [
    (name, option.opts[0])
    for name in ARGUMENTS
    for option in COMMANDS[name].params
    if option.metavar in ("N", "X", "T", "MHZ", "MB/S", "BYTES")
]
KEYWORDS = {option.name for command in COMMANDS.values() for option in command.params if "_" in option.name}


@pytest.fixture
def refusal(command, model, pristine, tmp_path):
    (pairs := tmp_path / "pairs.tsv").write_text("ab\t12\n")
    places = {"MODEL": model, "CORE": pristine, "PAIRS": pairs, "NEW": tmp_path / "new"}

    def run(name, *options):
        arguments = [places.get(word, word) for word in ARGUMENTS[name].split()]
        return command(name, *arguments, *options, status=2)["error"]

    return run


def test_no_number_may_be_negative(refusal):
    messages = {(name, flag): refusal(name, f"{flag}=-1") for name, flag in NUMERIC}
    assert len(messages) > 60
    assert {case: message for case, message in messages.items() if case[1] not in message} == {}


def test_no_setting_of_training_takes_any_word(refusal):
    options = [option for option in COMMANDS["train"].params[2:] if not option.is_flag]
    flags = [option.opts[0] for option in options if option.name != "start_from"]
    assert [flag for flag in flags if flag not in refusal("train", f"{flag}=word")] == []


@pytest.mark.parametrize(
    "line",
    [
        "generate --lanes=5000",
        "generate --lanes=6 --weight-bits=4",
        "generate --slots=17",
        "generate --bus-bits=64",
        "generate --bus-bits=48 --memory=external",
        "generate --address-bits=65 --memory=external",
        "generate --burst-beats=1 --memory=external --lanes=64",
        "decode --seed=99999999999",
        "info --clock=50",
        "signoff --part=all",
        "signoff --target=asic",
        "synth --route --target=xilinx",
        "train --key-value-heads=3",
        "train --head-norm",
        "train --initial-state=zero",
        "train --shared-embedding --decoder-only",
        "train --no-start-symbol",
        "train --deep-start=0.5 --no-bias",
        "train --halting-rule=survival --mix=sum",
        "train --rotary-base=0 --positions=rotary",
        "train --rotary-factor=2 --positions=rotary",
        "train --rotary-low-frequency-factor=9 --positions=rotary",
        "train --relative-buckets=2 --positions=relative",
        "train --rotary-base=5",
        "train --score-scale=0",
    ],
)
def test_a_value_that_does_not_suit(refusal, line):
    name, first, *others = line.split()
    message = refusal(name, first, *others)
    assert first.partition("=")[0] in message
    assert not KEYWORDS & set(re.findall(r"\w+", message))
