"""`--device litex://`: LiteX's own server, a UART bridge and an L2 cache, on the simulated SoC."""

import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest
from litex.soc.integration import export

import utgen
from utgen.runtime.devices import litex
from utgen.store.folder import read_core
from utgen.system import ecpix5, plan, program
from utgen.system.simulation import simulated_soc
from utgen_golden.reference.random_model import random_model

WORDS = [[2, 1, 3]]
SAMPLED = {"temperature": 2, "seed": 3, "max_tokens": 3}


def said(results):
    return [(result.tokens, result.probabilities, result.steps) for result in results]


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    model = random_model(
        2, width=4, heads=2, transition=6, vocabulary=6, max_length=8, max_steps=2, encoder=False
    )
    choices = plan.core_choices({"lanes": 4, "slots": 1, "numbers": "dynamic"})
    return read_core(utgen.generate(model, tmp_path_factory.mktemp("soc") / "core", **choices))


@contextmanager
def litex_server(device):
    """LiteX's own program, on a port of the loopback that was free."""
    with socket.create_server(("127.0.0.1", 0)) as taken:
        number = taken.getsockname()[1]
    command = [sys.executable, "-u", "-m", "litex.tools.litex_server", "--uart", "--uart-port", device]
    command += ["--bind-ip", "127.0.0.1", "--bind-port", str(number)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert "tcp port" in server.stdout.readline()
            yield f"litex://127.0.0.1:{number}"
        finally:
            server.kill()


def test_decode_drives_an_soc_with_a_cache_through_litex_server(core, as_a_device, monkeypatch, tmp_path):
    csr, add_sdram, compile_firmware = tmp_path / "csr.csv", ecpix5.Soc.add_sdram, program.compile_firmware

    def note_the_map(soc, core):
        csr.write_text(export.get_csr_csv(soc.csr_regions, soc.constants, soc.mem_regions))
        return compile_firmware(soc, core)

    monkeypatch.setattr(ecpix5, "_SERIAL", ecpix5._SERIAL | {"uart_name": "crossover", "with_uartbone": True})
    monkeypatch.setattr(
        ecpix5.Soc, "add_sdram", lambda soc, **how: add_sdram(soc, **how | {"l2_cache_size": 128})
    )
    monkeypatch.setattr(program, "compile_firmware", note_the_map)
    monkeypatch.setattr(litex, "TIMEOUT_SECONDS", 600)
    with simulated_soc(core) as port, as_a_device(port) as (device, written):
        with litex_server(device) as address:
            for is_sent in (True, False):
                written.clear()
                found = utgen.decode(core.folder, WORDS, device=f"{address}?csr={csr}", **SAMPLED)
                assert said(found) == said(utgen.decode(core.folder, WORDS, **SAMPLED))
                assert (len(b"".join(written)) > core.manifest.memory.image_bytes) == is_sent
    for device, cause in (
        (f"{address}?csr={csr}", "Start it"),
        (f"{address}?csr={csr}&base=0x1000", "Give another base"),
        (f"{address}?csr={tmp_path}", "Give the csr.csv"),
        (address, "give a serial port such as"),
    ):
        with pytest.raises(utgen.InputError, match=cause):
            utgen.decode(core.folder, WORDS, device=device)
