"""Every function, class, argument and flag of the first release is still there, with its default."""

import dataclasses
import inspect
import json
from pathlib import Path

import pytest
import typer

import utgen
from utgen.cli import app

RELEASED = json.loads((Path(__file__).parents[1] / "data" / "released" / "interface.json").read_text())


@pytest.mark.parametrize("name", [name for name in RELEASED["names"] if name.islower()])
def test_a_function_takes_the_same_arguments(name):
    parameters = inspect.signature(getattr(utgen, name)).parameters.values()
    today = {each.name: each.replace(annotation=each.empty) for each in parameters}
    released = {text.partition("=")[0].lstrip("*"): text for text in RELEASED["names"][name]}
    if name == "decode":  # It is still the integer model, except with the later argument `core`.
        released["on"] = "on=None"
    for argument, text in released.items():
        assert text in (str(today[argument]), argument)  # One that was required may now have a default.
    assert [
        each for each in today if today[each].default is inspect.Parameter.empty and each not in released
    ] == []
    positional = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    assert positional == list(released)[: len(positional)]


@pytest.mark.parametrize("name", [name for name in RELEASED["names"] if not name.islower()])
def test_a_class_has_the_same_members(name):
    kind = getattr(utgen, name)
    fields = [each.name for each in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    assert set(RELEASED["names"][name]) <= {*dir(kind), *fields}


def test_each_name_is_still_public():
    assert set(RELEASED["names"]) <= set(utgen.__all__)


def test_each_command_takes_the_same_flags():
    commands = typer.main.get_command(app).commands
    for name, flags in RELEASED["flags"].items():
        today = {flag for each in commands[name].params for flag in (*each.opts, *each.secondary_opts)}
        assert set(flags) <= today, name
