"""t5-small on the SoC: simulated, and routed for the board. Each takes many minutes."""

import utgen

MODEL = "google-t5/t5-small"


def test_t5_translates_a_sentence_out_of_dram():
    [result] = utgen.soc(MODEL, "translate English to German: Good morning.")
    assert result.text == "Guten Morgen."


def test_t5_meets_the_boards_clock(tmp_path):
    built = utgen.board(MODEL, tmp_path)
    assert built.fmax_mhz >= built.clock_mhz == 60
    assert b"LFE5UM5G-85F" in built.bitstream.read_bytes()[:100]
    assert utgen.lint(tmp_path / "core").passed
