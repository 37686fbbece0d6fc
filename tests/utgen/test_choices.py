import inspect

import pytest

import utgen
from utgen.choices import CoreChoices
from utgen.cli import main
from utgen_hdl.export.files import DEFAULT_NAME

WRITING = {"lanes": None, "name": DEFAULT_NAME, "encoder": "chip", "weights": "builtin", "calibration": None}
RELEASED = {
    "generate": WRITING,
    "flow": WRITING,
    "info": {"lanes": None, "encoder": None},
    "sweep": {"lanes": (), "encoder": None},
    "pack": {"calibration": None},
    **{name: {"lanes": None} for name in ("decode", "evaluate", "report", "board", "soc")},
}


@pytest.mark.parametrize("name", RELEASED)
def test_each_choice_is_a_documented_keyword_and_a_flag(name, capsys):
    function = getattr(utgen, name)
    defaults = {key: each.default for key, each in inspect.signature(function).parameters.items()}
    assert defaults.items() >= (RELEASED[name] | {"numbers": "auto", "context": None}).items()
    main([name, "--help"])
    flags = capsys.readouterr().out
    for choice in (defaults.keys() & CoreChoices.__annotations__) - ({"lanes"} if name == "sweep" else set()):
        assert f"\n{choice}: " in function.__doc__
        assert f"--{choice.replace('_', '-')} " in flags


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        ({"weights": "none"}, "weights is 'none'; give 'builtin' or 'loadable'"),
        ({"encoder": "fpga"}, "give 'chip' or 'host'"),
        ({"numbers": None}, "give 'auto' or 'static' or 'dynamic'"),
        ({"lanes": 0}, "a whole number"),
        ({"context": 2.5}, "a whole number"),
        ({"context": 10**6}, "cannot have --context 1000000"),
        ({"name": 7}, "give text"),
        ({"calibration": ["abc"]}, "the path of a file"),
        ({"bus_bits": 64}, "give --memory external"),
        ({"memory": "external", "bus_bits": 48}, "a power of two"),
        ({"weight_bits": 2}, "give 8 or 6 or 5 or 4"),
    ],
)
def test_a_bad_choice_is_refused_by_name(model, tmp_path, choice, cause):
    with pytest.raises(utgen.InputError, match=cause):
        utgen.generate(model, tmp_path / "core", **choice)


def test_a_keyword_that_a_command_lacks_is_a_type_error(model):
    with pytest.raises(TypeError, match="weights"):
        utgen.info(model, weights="loadable")


def test_the_context_sets_both_sides(command, model, decoder_only):
    options = command("info", model, "--context", 2)["options"]
    assert (options["encoder"]["max_length"], options["decoder"]["max_length"]) == (2, 2)
    [short], [long] = (utgen.decode(decoder_only, "1", on="float", context=n) for n in (3, 9))
    assert (len(short.tokens), len(long.tokens), long.tokens[:2]) == (2, 8, short.tokens)
