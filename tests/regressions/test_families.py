"""A tiny checkpoint of each published family, from its folder to a synthesized core."""

import json

from utgen.cli import main


def test_it_passes_the_flow(checkpoint, family, tmp_path, capsys):
    choices = ["--memory", "chip", "--context", "8", "--lanes", "4", "--target", "generic"]
    status = main(["flow", str(checkpoint(family)), "-o", str(tmp_path / "core"), *choices, "--json"])
    printed = capsys.readouterr()
    assert status == 0, printed.err
    result = json.loads(printed.out)
    assert (result["passed"], result["numbers"]) == (True, "dynamic")
    assert result["verification"]["tensors_checked"]
    assert result["synthesis"]["luts"]
