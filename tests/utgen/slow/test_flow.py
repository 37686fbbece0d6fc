import re

import utgen
from utgen.cli import main
from utgen.commands import flow


def test_flow_does_every_stage_and_fits_one_screen(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["flow", str(model), "--lanes", "4", "--target", "generic"]) == 0
    printed = capsys.readouterr()
    stages = [line for line in printed.err.splitlines() if ":" not in line]
    assert len(stages) == len(set(stages))

    assert (tmp_path / "tiny-core" / "core.json").exists()
    assert len(printed.out.splitlines()) <= 24
    assert re.search(r"lint +clean.*\nverify +passed.*\nsynth +generic", printed.out)
    assert f" {utgen.info(model, lanes=4).multipliers} DSPs" in printed.out
    (prediction,), (reply,) = utgen.info(model, "abc", lanes=4).predictions, utgen.decode(model, "abc")
    assert re.search(rf"\nabc +{reply.text} .* {prediction.cycles:,}\n", printed.out)


def test_a_core_that_fails_is_not_synthesized(command, model, core, monkeypatch):
    with (core / "rtl" / "utgen_core.v").open("a") as file:
        file.write("nonsense")
    monkeypatch.setattr(flow, "generate", lambda *_, **__: core)
    result = command("flow", model, status=1)
    assert not (result["passed"] or result["lint"]["passed"] or result["verification"]["passed"])
    assert result["synthesis"] is None
    assert (result["numbers"], result["drift"]) == ("static", None)
    assert result["agreement"] > 0.9 and result["divergence"] < 0.005
