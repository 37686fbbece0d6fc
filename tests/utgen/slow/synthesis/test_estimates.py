import pytest

import utgen


@pytest.mark.long
def test_the_estimates_agree_with_yosys(command, tiny, tmp_path):
    # Long sequences and a wide transition make the memories deep enough for block RAM.
    core = utgen.generate(tiny(encoder=False, transition=1500, max_length=600), tmp_path, lanes=2)
    predicted, counted = command("info", core, "1"), command("synth", core)
    assert counted["dsps"] == predicted["multipliers"]
    assert counted["block_rams"] == pytest.approx(predicted["block_rams"], rel=0.15, abs=3)
    assert counted["luts"] > 0 < counted["flip_flops"]
