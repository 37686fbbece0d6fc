"""A VexRiscv in a LiteX SoC runs the shipped driver. It needs the `soc` extra and riscv64-unknown-elf-gcc."""

import runpy
import shutil
from pathlib import Path

import numpy as np
from litex.build.generic_platform import Pins
from litex.build.sim import SimPlatform
from litex.soc.integration.soc import SoCRegion
from litex.soc.integration.soc_core import SoCCore
from litex.soc.interconnect import wishbone
from migen import ClockDomain

import utgen
from utgen_tb.tools import toolchain, verilator

FIRMWARE = Path(__file__).with_name("litex_firmware.c")
BASE, CONSOLE, SRAM_BYTES = 0x8000_0000, 0x9000_0000, 0x2000

MAIN = """
#include <cstdio>
#include "Vtop.h"
int main() {
    Vtop soc;
    for (long cycle = 0; cycle < 5000000 && !(soc.printing && soc.character == '\\n'); cycle++) {
        soc.sys_rst = cycle == 0;
        soc.sys_clk = 0, soc.eval();
        soc.sys_clk = 1, soc.eval();
        if (soc.printing) putchar(soc.character);
    }
}
"""


def build_soc(core):
    pins = {"sys_clk": 1, "sys_rst": 1, "printing": 1, "character": 8}
    platform = SimPlatform("SIM", [(name, 0, Pins(width)) for name, width in pins.items()])
    memories = {"integrated_rom_size": 0x4000, "integrated_sram_size": SRAM_BYTES}
    soc = SoCCore(platform, 10**8, cpu_variant="lite", with_uart=False, with_timer=False, **memories)
    soc.cd_sys = system = ClockDomain("sys")
    soc.comb += [system.clk.eq(platform.request("sys_clk")), system.rst.eq(platform.request("sys_rst"))]

    console = wishbone.Interface(data_width=32, address_width=32, addressing="word")
    soc.bus.add_slave("console", console, SoCRegion(origin=CONSOLE, size=4, cached=False))
    soc.sync += console.ack.eq(console.cyc & console.stb & ~console.ack)
    soc.comb += [
        platform.request("printing").eq(console.ack),
        platform.request("character").eq(console.dat_w),
    ]

    runpy.run_path(core / "reverse_litex.py")["add_core"](soc, origin=BASE)
    return soc


def firmware(soc, core, ids, folder):
    assert shutil.which("riscv64-unknown-elf-gcc"), "Install gcc-riscv64-unknown-elf"
    facts = {"BASE": BASE, "CONSOLE": CONSOLE, "INTERRUPT": soc.irq.locs["reverse"]}
    facts |= {"STACK": soc.mem_map["sram"] + SRAM_BYTES, "WORD": ",".join(map(str, ids))}
    (folder / "rom.ld").write_text("SECTIONS { . = 0; .text : { *(.start) *(.text*) *(.*rodata*) } }")
    options = ["-march=rv32im_zicsr", "-mabi=ilp32", "-O1", "-ffreestanding", "-nostdlib", "-Trom.ld"]
    options += [f"-I{core / 'driver'}", *(f"-D{name}={value}" for name, value in facts.items())]
    toolchain.check(["riscv64-unknown-elf-gcc", *options, FIRMWARE, *core.glob("driver/*.c")], folder)
    toolchain.check(["riscv64-unknown-elf-objcopy", "-Obinary", "a.out", "rom.bin"], folder)
    return np.frombuffer((folder / "rom.bin").read_bytes().ljust(0x4000, b"\0"), "<u4").tolist()


def test_a_processor_alone_decodes_a_word(tmp_path):
    model = utgen.load("reverse")
    core = utgen.generate(model, tmp_path / "core", name="reverse", lanes=4, reset="low")
    word = model.calibration[0][:3]
    soc = build_soc(core)
    soc.init_rom("rom", firmware(soc, core, model.parse(word), tmp_path), auto_size=False)
    soc.finalize()
    written = soc.platform.get_verilog(soc.get_fragment(), name="soc")

    sources = {Path(path).name: Path(path).read_bytes() for path, *_ in soc.platform.sources}
    sources["soc.v"] = written.main_source.encode()
    program = verilator.executable(sources, verilator.Build("soc", optimization=1, main=MAIN))
    with toolchain.scratch({name: text.encode() for name, text in written.data_files.items()}) as folder:
        assert toolchain.check([program], folder) == f"{utgen.decode(core, [word])[0].text}\n"
