"""`verify` holds a short conversation with a core that has no encoder."""

import pytest

import utgen


@pytest.mark.filterwarnings("ignore:.*simulated as it is")
def test_a_core_that_forgets_its_conversation_fails_verify(decoder_only, tmp_path):
    core = utgen.generate(decoder_only, tmp_path / "core", lanes=4)
    [keeper] = core.glob("rtl/*_keeper.v")
    keeper.write_text(keeper.read_text().replace("if (forget)", "if (1)"))
    [failure] = utgen.verify(core, count=1).failures
    assert failure.startswith("second_turn: 0 positions are held")
