"""The prover of mutants, on a circuit that is small enough to see through."""

import re

import pytest

from utgen_tb.signoff.equivalence import Prover
from utgen_tb.signoff.faults import SELECTOR, Planted
from utgen_tb.tools import toolchain

TOY = """
module toy (input clk, rst, go, SELECTORS, input [3:0] given, asked,
            output reg m_axis_tvalid, output reg [3:0] m_axis_tdata, word);
  reg [3:0] count, delayed, words [0:15];
  always @(posedge clk) begin
    count <= rst && !(mutant == 5) || count == 5 ? 0 : count + go;
    delayed <= count ^ (mutant == 1 && count[3] || mutant == 2 && !count[0] || mutant == 6 && count == 5);
    m_axis_tvalid <= was_odd;
    was_odd <= count[0];
    m_axis_tdata <= delayed;
    if (go) words[count ^ (mutant == 7 && count == 4)] <= given ^ (mutant == 3 && !go || mutant == 9);
    word <= words[asked ^ (mutant == 4 && count > 5 || mutant == 8 && count == 3)];
  end
  reg was_odd;
endmodule
"""
HARMLESS = ["a count that never comes", "data that is not valid", "data that is not written", "no stray read"]
HARMFUL = ["no reset", "valid data", "a write's address", "a read's address", "written data"]


@pytest.fixture(scope="module")
def planted():
    selectors = [SELECTOR.format(number) for number in range(len(HARMLESS + HARMFUL))]
    toy = re.sub(r"mutant == (\d)", lambda match: selectors[int(match[1]) - 1], TOY)
    with toolchain.scratch({"toy.v": toy.replace("SELECTORS", ", ".join(selectors)).encode()}) as folder:
        script = "read_verilog toy.v; proc; memory_collect; opt_clean; write_rtlil toy.il"
        toolchain.check([toolchain.find("yosys").path, "-p", script], folder)
        return Planted(None, [*HARMLESS, *HARMFUL], (folder / "toy.il").read_bytes())


@pytest.fixture(scope="module")
def prover(planted):
    return Prover(planted)


@pytest.mark.parametrize("fault", [*HARMLESS, *HARMFUL])
def test_only_harmless_faults_are_proved_equivalent(prover, fault):
    assert prover.is_equivalent(fault) == (fault in HARMLESS)


@pytest.mark.parametrize("method", ["pdr -nc ", "pdr -nctf "])
def test_either_patient_method_does_the_same_when_the_others_crash(planted, monkeypatch, method):
    run = toolchain.run
    prover = Prover(planted)
    monkeypatch.setattr(
        toolchain, "run", lambda command, folder: run(command if method in command[-1] else ["false"], folder)
    )
    assert not any(map(prover.is_equivalent, HARMLESS))
    assert [each for each in planted.faults if prover.is_equivalent(each, patience=600)] == HARMLESS
