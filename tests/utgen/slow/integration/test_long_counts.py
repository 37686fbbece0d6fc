"""Counts of more than 2^32 cycles, reached by starting just short of the carry."""

import re
import shutil
import struct
import zlib

import pytest

from utgen.store.folder import read_core
from utgen.system.link import Link
from utgen.system.plan import Command
from utgen_tb.tools import toolchain

HEAD_START = 2**32 - 50

# The counter moves on by one with each read, from each start in turn.
BUS = r"""
#include <stdio.h>
#include "delta.c"

static int read_register(void *context, uint32_t offset, uint32_t *word)
{
    const uint64_t now = ++*(uint64_t *)context;
    *word = (uint32_t)(offset == DELTA_CYCLES_HIGH_OFFSET ? now >> 32 : now);
    return 0;
}

int main(void)
{
    for (uint64_t start = 0x2FFFFFFFA; start < 0x300000002; start++) {
        uint64_t now = start, cycles;
        const delta_bus bus = {&now, read_register, NULL, NULL, NULL};
        printf("%d ", delta_cycles(&bus, &cycles) == DELTA_OK && start < cycles && cycles <= now);
    }
}
"""


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text())
    assert count == 1
    path.write_text(text)


def test_the_counter_carries_and_the_testbench_reads_all_of_it(external, tmp_path):
    core = shutil.copytree(external, tmp_path / "core")
    edit(core / "rtl/delta_host_counters.v", r"cycles <= 64'h0*2;", f"cycles <= 64'd{HEAD_START + 2};")

    def expecting(head_start):
        shutil.copy(
            external / "testbench/delta_testbench.v", testbench := core / "testbench/delta_testbench.v"
        )
        edit(testbench, r"read_cycles\(cycles", f"read_cycles(64'd{head_start} + cycles")
        sources = ["-f", "delta.f", *core.glob("testbench/*.v")]
        toolchain.check([toolchain.find("iverilog").path, "-o", tmp_path / "run", *sources], core)
        return toolchain.run(
            [toolchain.find("vvp").path, "-n", tmp_path / "run", "+quick"], core / "rtl"
        ).stdout

    assert "PASS:" in expecting(HEAD_START)
    assert "Found 00000001 with rresp 00 at offset 00058" in expecting(HEAD_START + 2**32)


def test_the_driver_reads_a_count_that_carries_between_its_reads(external, tmp_path):
    (tmp_path / "main.c").write_text(BUS)
    compiler = toolchain.companion(toolchain.find("verilator").path, "c++")
    toolchain.check([compiler, "-x", "c", "-I", external / "driver", "main.c", "-o", "main"], tmp_path)
    assert toolchain.check([tmp_path / "main"], tmp_path).split() == ["1"] * 8


class Firmware:
    """A port that answers each command from a table. As the firmware does, it takes others for `identify`."""

    def __init__(self, core, answers):
        self.identity, self.answers = [core.design().executable.fingerprint, 2, 0, 0], answers

    def write(self, frame):
        frame = frame[1:-1].replace(b"\xdb\xdc", b"\xc0").replace(b"\xdb\xdd", b"\xdb")
        self.tag, self.command = struct.unpack_from("<2I", frame)

    def read_until(self, boundary):
        answer = struct.pack("<5I", self.tag, *self.answers.get(self.command, self.identity))
        answer += struct.pack("<I", zlib.crc32(answer))
        return answer.replace(b"\xdb", b"\xdb\xdd").replace(b"\xc0", b"\xdb\xdc") + boundary


@pytest.mark.parametrize(("counting", "cycles"), [({Command.COUNT: [0, 7, 5, 0]}, 5 * 2**32 + 7), ({}, 7)])
def test_the_link_takes_the_whole_count_if_the_bitstream_has_one(external, counting, cycles):
    core = read_core(external)
    answers = {Command.WRITE: [1, zlib.crc32(bytes(2)), 0, 0], Command.POLL: [0, 0, 0, 7], **counting}
    assert Link(Firmware(core, answers), core).decode([0]) == ([], cycles)
