"""A VexRiscv runs the shipped driver on a core whose weights lie behind LiteDRAM. One build serves all."""

import json
import shutil

import pytest

import utgen
from utgen import cli
from utgen.store.folder import read_core
from utgen.system import link, plan, simulation
from utgen.system.ecpix5 import soc_files
from utgen.system.link import Link
from utgen.system.simulation import simulated_soc
from utgen_hdl.rtl.host import registers

WORDS = ["cab", "d"]
CHOICES = plan.core_choices({"lanes": 4, "slots": 2, "numbers": "static"})


@pytest.fixture(scope="module")
def core(speller, tmp_path_factory):
    return read_core(utgen.generate(speller(2), tmp_path_factory.mktemp("soc") / "core", **CHOICES))


def said(results):
    return [(each.text, each.tokens, each.probabilities, each.steps) for each in results]


def test_one_command_builds_the_soc_and_decodes_out_of_dram(core, capsys):
    assert cli.main(["soc", str(core.folder), *WORDS, "--max-tokens", "3", "--json"]) == 0
    results = [utgen.Decoded(**each) for each in json.loads(capsys.readouterr().out)["results"]]
    assert said(results) == said(utgen.decode(core.folder, WORDS, max_tokens=3))
    assert said(results) != said(utgen.decode(core.folder, WORDS))
    assert results[0].cycles > results[1].cycles > 0


def put_in_the_dram(monkeypatch, image):
    fill = simulation._fill_banks
    monkeypatch.setattr(
        simulation, "_fill_banks", lambda folder, images: fill(folder, dict.fromkeys(images, image))
    )


def test_wrong_weights_in_the_dram_fail_the_check(core, monkeypatch):
    image = core.external_image().read_bytes()
    put_in_the_dram(monkeypatch, image[:256] + bytes(len(image) - 512) + image[-256:])
    with pytest.raises(utgen.CheckFailed, match="image in its DRAM is damaged"):
        utgen.soc(core.folder, WORDS)


def test_a_whole_image_of_other_weights_fails_the_check(core, monkeypatch, tmp_path):
    own = utgen.load(core.folder)
    tensors = {name: tensor[::-1] for name, tensor in own.tensors.items()}
    other = utgen.Model(own.options, tensors, own.calibration)
    put_in_the_dram(monkeypatch, utgen.pack(other, core.folder, tmp_path / "other").image.read_bytes())
    with pytest.raises(utgen.CheckFailed, match="the SoC's tokens, probabilities and steps are"):
        utgen.soc(core.folder, WORDS)


@pytest.mark.long
def test_the_driver_and_the_command_say_which_reply_saturated_and_still_give_it(surprising, monkeypatch):
    results, require_reply = [], link._require_reply

    def note(result):
        results.append(result)
        require_reply(result)

    monkeypatch.setattr(link, "_require_reply", note)
    with pytest.warns(UserWarning, match="saturate on input '7 21 7'"):
        rare, usual = utgen.soc(surprising, ["7 21 7", "1 2"], numbers="static", lanes=4, max_tokens=1)
    assert usual.saturations == 0 < rare.saturations
    assert results == [16, 16, 0, 0]  # SATURATED and then OK, each from the poll and from the token's fetch


@pytest.mark.long
def test_a_board_is_sent_each_image_once_through_its_serial_port(
    core, as_a_device, speller, monkeypatch, tmp_path
):
    monkeypatch.setattr(link, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(link, "TIMEOUT_SECONDS", 600)  # The simulation is far slower than a board.
    retrained = utgen.generate(speller(7), tmp_path / "retrained", **CHOICES)
    assert said(utgen.decode(retrained, WORDS)) != said(utgen.decode(core.folder, WORDS))
    with simulated_soc(core) as port:
        (talk := Link(port, core)).load(
            lies_at=plan.MAILBOX_BYTES
        )  # The label alone, which the fault must clear.
        with pytest.raises(utgen.CheckFailed, match="image in its DRAM is damaged"):
            talk.decode([1])
        with as_a_device(port) as (device, written):
            for folder, is_sent in ((core.folder, True), (core.folder, False), (retrained, True)):
                written.clear()
                assert said(utgen.soc(folder, WORDS, port=device)) == said(utgen.decode(folder, WORDS))
                assert (len(b"".join(written)) > core.manifest.memory.image_bytes) == is_sent


SAMPLED = {"temperature": 2, "seed": 3}


def test_decode_drives_the_serial_soc_through_its_registers(core, as_a_device, monkeypatch):
    monkeypatch.setattr(link, "TIMEOUT_SECONDS", 600)
    with simulated_soc(core) as port, as_a_device(port) as (device, _):
        found = utgen.decode(core.folder, WORDS, device=device, **SAMPLED)
    assert (
        said(found)
        == said(utgen.decode(core.folder, WORDS, **SAMPLED))
        != said(utgen.decode(core.folder, WORDS))
    )
    assert all(result.cycles for result in found)


def test_a_write_whose_answer_is_lost_is_done_once(core):
    with simulated_soc(core, {plan.MAILBOX_BYTES: core.external_image().read_bytes()}) as port:
        talk = Link(line := Noisy(port), core)
        port.timeout_cycles = 50_000
        line.heard = [lambda data: b""]
        talk.poke(registers.REQUEST.offset, 1)
        talk.poke(registers.REQUEST.offset, 1)
        assert (talk.peek(registers.BEATS.offset), line.heard) == (2, [])


class Noisy:
    """`sent` and `heard` hold what is to be done to the next frames to the SoC, and from it."""

    def __init__(self, port):
        self.port, self.sent, self.heard = port, [], []

    def write(self, data):
        self.port.write(self.damaged(data, self.sent))

    def read_until(self, expected):
        data = self.port.read_until(expected)
        return self.damaged(data, self.heard) if len(data) > 1 else data

    @staticmethod
    def damaged(data, faults):
        return faults.pop(0)(data) if faults else data


def test_no_fault_of_the_line_gives_a_wrong_reply(core, loadable):
    def flip(at):
        return lambda data: data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]

    [expected] = utgen.decode(core.folder, WORDS[:1])
    with simulated_soc(core, {plan.MAILBOX_BYTES: core.external_image().read_bytes()}) as port:
        with pytest.raises(utgen.InputError, match="holds another core"):
            Link(port, read_core(loadable))
        talk = Link(line := Noisy(port), core)
        talk.load(lies_at=plan.MAILBOX_BYTES)
        port.timeout_cycles = 50_000
        clean = talk.decode(expected.input_ids)
        assert [token for token, _, _ in clean[0]] == expected.tokens
        assert talk._ask(plan.Command.COUNT) == [0, clean[1], 0, 0]
        for line.sent, line.heard in (
            ([flip(-3), flip(9)], []),  # an id, and then the command that brings it again
            ([lambda data: data[:-2]], []),  # a frame that never ends
            ([], [bytes, flip(6)]),  # The request begins twice.
            ([lambda data: data + data], []),  # Every later answer follows a stale one.
        ):
            assert talk.decode(expected.input_ids)[0] == clean[0]
            assert line.sent == line.heard == []

        line.sent = [flip(-3)] * 3
        with pytest.raises(utgen.InputError, match=r"(?s)does not read back.*Initializing SDRAM @0x40000000"):
            talk.decode(expected.input_ids)
        line.sent = [lambda data: b""] * 3
        with pytest.raises(utgen.InputError, match="does not answer"):
            talk.decode(expected.input_ids)


def test_the_board_has_the_real_phy_and_its_calibration(core):
    files = soc_files(core)
    assert all(cell in files["ecpix5.v"] for cell in (b"EHXPLLL", b"DQSBUFM", b"\nutgen_core "))
    assert b'"ddram_dq[15]" SITE "W2"' in files["ecpix5.lpf"]
    rom = b"".join(bytes.fromhex(word)[::-1] for word in files["ecpix5_rom.init"].decode().split())
    assert b"Read leveling" in rom


def test_all_that_is_lacking_is_named_at_once(monkeypatch, tmp_path):
    monkeypatch.setattr(plan, "find_spec", lambda name: name != "litex_boards")
    monkeypatch.setattr(shutil, "which", lambda name: None)
    lacking = r"packages litex_boards: .*`soc` extra.*`apt install gcc-riscv64-unknown-elf`"
    with pytest.raises(utgen.InputError, match=lacking):
        utgen.soc("reverse", "abc")
    with pytest.raises(utgen.InputError, match=lacking):
        utgen.board("reverse", tmp_path / "board", board="ecpix5")


def test_what_the_soc_cannot_take_is_refused(core, loadable, tmp_path):
    for folder, choices in ((loadable, {}), (core.folder, {"lanes": 8})):
        with pytest.raises(utgen.InputError, match="With --port, give the `core` folder"):
            utgen.soc(folder, WORDS, port=str(tmp_path / "port"), **choices)
    with pytest.raises(utgen.InputError, match="--max-tokens is 0"):
        utgen.soc(tmp_path / "not even a model", WORDS, max_tokens=0)
    with pytest.raises(utgen.InputError, match="Check the cable"):
        utgen.soc(core.folder, WORDS, port=str(tmp_path / "port"))
    with pytest.raises(utgen.InputError, match="slots is 17"):
        utgen.board(core.folder, tmp_path / "board", slots=17)
    with pytest.raises(utgen.InputError, match="give 'ulx3s' or 'ecpix5'"):
        utgen.board(core.folder, tmp_path / "board", board="arty")

    shape = {"n_embd": 1600, "n_head": 25, "n_layer": 48}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "gpt2", **shape}))
    with pytest.raises(utgen.InputError, match="the ECPIX-5 has 535,822,336"):
        utgen.board(tmp_path, tmp_path / "board")
