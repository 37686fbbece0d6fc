"""The Verilated core behind stand-ins for PYNQ, and the faults of a board that the self-test must name."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import utgen
from utgen.cli import main
from utgen.store.folder import read_core
from utgen_tb.tools import verilator

DEVICE = "pynq://?registers=0xa0000000"
MEMORY_BYTES, BUFFER_AT, LINE_BYTES = 1 << 20, 0x2800, 32
STEPS = ["registers", "memory, from the host", "memory, read by the core", "memory, written by the core"]
STEPS += ["image", "known reply"]


class Registers:
    def __init__(self, process, lost_bits):
        self._process, self._lost_bits = process, lost_bits

    def read(self, *request):
        print(*request, file=self._process.stdin, flush=True)
        response, word = map(int, self._process.stdout.readline().split())
        assert response == 0, "A Zynq takes SLVERR as a fault"
        return word

    def write(self, offset, word):
        self.read(offset, word & ~self._lost_bits)


class Buffer:
    """The processor sees the memory through a cache, in which a flush leaves the last `unflushed` lines."""

    def __init__(self, memory, address, unflushed):
        self.device_address = address
        self._memory, self._unflushed = memory.reshape(-1, LINE_BYTES), unflushed
        self._cached, self._clean = self._memory.copy(), self._memory.copy()
        self._dirty = []

    def __getitem__(self, part):
        return self._cached.reshape(-1)[part]

    def flush(self):
        changed = np.flatnonzero((self._cached != self._clean).any(axis=1)).tolist()
        self._dirty = [*(line for line in self._dirty if line not in changed), *changed]
        while len(self._dirty) > self._unflushed:
            line = self._dirty.pop(0)
            self._memory[line] = self._cached[line]
        self._clean = self._cached.copy()

    def invalidate(self):
        dirty = self._cached[self._dirty]
        self._cached[:] = self._memory
        self._cached[self._dirty] = dirty
        self._clean = self._cached.copy()

    def freebuffer(self):
        self._cached = None


@pytest.fixture
def zynq(external, tmp_path, monkeypatch):
    """`zynq(**faults)` makes `import pynq` lead to a new board."""
    parts = (Path(__file__).with_name(name).read_text() for name in ("memory_buses.cpp", "zynq_harness.cpp"))
    program = verilator.executable(read_core(external).rtl(), verilator.Build("delta", main="".join(parts)))

    def attach(moved=0, unflushed=0, stuck=0, loses_strobes=False, lost_bits=0):
        memory = np.memmap(tmp_path / "memory", np.uint8, "w+", shape=MEMORY_BYTES)
        memory[:] = np.random.default_rng(0).integers(256, size=MEMORY_BYTES)
        command = [program, tmp_path / "memory", str(stuck), *["lost"] * loses_strobes]
        process = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )

        def allocate(shape, dtype):
            return Buffer(memory[BUFFER_AT:][: shape[0]], BUFFER_AT + moved, unflushed)

        pynq = SimpleNamespace(MMIO=lambda *_: Registers(process, lost_bits), allocate=allocate)
        monkeypatch.setitem(sys.modules, "pynq", pynq)

    with ExitStack() as stack:
        yield attach


def test_a_sound_board_passes_and_decodes_as_the_integers_do(external, zynq):
    zynq()
    assert utgen.selftest(external, device=DEVICE) == utgen.SelfTest(STEPS)
    sampling = {"temperature": 2, "top_k": 4, "repetition_penalty": 1.5, "seed": 3}
    [ours], [theirs] = (utgen.decode(external, "cab", **on, **sampling) for on in ({"device": DEVICE}, {}))
    assert (ours.tokens, ours.probabilities) == (theirs.tokens, theirs.probabilities)


@pytest.mark.parametrize(
    ("fault", "step", "cause"),
    [
        ({"lost_bits": 1 << 9}, 0, "given 0x00000200 reads 0x00000000"),
        ({"moved": 0x8000}, 2, "the base is wrong"),
        ({"unflushed": 32}, 2, "a cache is not flushed"),
        ({"stuck": 1 << 7}, 2, "Address bit 7 of the core's port is stuck"),
        ({"loses_strobes": True}, 3, "the byte strobes are lost"),
    ],
)
def test_the_self_test_names_the_first_fault(external, zynq, fault, step, cause):
    zynq(**fault)
    result = utgen.selftest(external, device=DEVICE)
    assert (result.passed, result.failed) == (STEPS[:step], STEPS[step])
    assert cause in result.cause


def test_a_fault_is_a_failed_check(external, zynq, capsys):
    zynq(loses_strobes=True)
    assert main(["selftest", str(external), "--device", DEVICE]) == 1
    assert "m_axi_wstrb" in capsys.readouterr().err
