"""Reads and writes registers by their description."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any

from cocotb.triggers import SimTimeoutError, with_timeout
from cocotbext.axi import AxiLiteBus, AxiLiteMaster, AxiResp

from utgen_golden.model.options import Options
from utgen_golden.model.settings import Settings
from utgen_hdl.perf.meter import Split
from utgen_hdl.rtl.host import registers
from utgen_hdl.rtl.host.registers import Field, Register
from utgen_tb.host.unit import PERIOD_NS

_PATIENCE = 5000  # cycles, which leaves room for a queue of stalled transfers


class Host:
    """The `try_` methods say whether the answer was OKAY. The others require it."""

    def __init__(self, dut: Any, prefix: str = "s_axil") -> None:
        logging.getLogger(f"cocotb.{dut._name}.{prefix}").setLevel(logging.WARNING)
        self.bus = AxiLiteMaster(AxiLiteBus.from_prefix(dut, prefix), dut.clk, dut.rst)

    @property
    def channels(self) -> list[Any]:
        write, read = self.bus.write_if, self.bus.read_if
        return [write.aw_channel, write.w_channel, write.b_channel, read.ar_channel, read.r_channel]

    async def try_read(self, offset: int) -> int | None:
        answer = await _in_time(self.bus.read(offset, 4))
        word = int.from_bytes(answer.data, "little")
        if answer.resp == AxiResp.OKAY:
            return word
        assert (answer.resp, word) == (AxiResp.SLVERR, 0), f"Reading {offset:#x} gave {answer}"
        return None

    async def try_write(self, offset: int, word: int, size: int = 4) -> bool:
        answer = await _in_time(self.bus.write(offset, int(word).to_bytes(size, "little")))
        assert answer.resp in (AxiResp.OKAY, AxiResp.SLVERR), f"Writing {offset:#x} gave {answer}"
        return bool(answer.resp == AxiResp.OKAY)

    async def try_write_request(self, beats: Sequence[int]) -> bool:
        """Only the first beat may be turned away."""
        places = [registers.REQUEST] * (len(beats) - 1) + [registers.REQUEST_LAST]
        (register, beat), *rest = zip(places, beats, strict=True)
        if not await self.try_write(register.offset, beat):
            return False
        for register, beat in rest:
            await self.write(register, beat)
        return True

    async def read(self, register: Register, index: int = 0) -> int:
        word = await self.try_read(register.offset + 4 * index)
        assert word is not None, f"Reading word {index} of {register.name} gave SLVERR"
        return word

    async def read_all(self, window: Register) -> list[int]:
        """Every word, as a signed number."""
        words = [await self.read(window, index) for index in range(window.words)]
        return [word - (word >> 31 << 32) for word in words]

    async def split(self) -> Split:
        """Of a core with external memory, since it last became busy."""
        counters = (registers.CYCLES, registers.CYCLES_HIGH, *registers.WAIT_REGISTERS)
        halves = [await self.read(register) for register in counters]
        cycles, memory, host = (low | high << 32 for low, high in zip(halves[::2], halves[1::2], strict=True))
        return Split(memory, cycles - memory - host, host)

    async def status(self, field: Field) -> int:
        return field.of(await self.read(registers.STATUS))

    async def write(self, register: Register, word: int) -> None:
        assert await self.try_write(register.offset, word), f"Writing {register.name} gave SLVERR"

    async def apply(self, settings: Settings, options: Options, *, has_conversations: bool = True) -> None:
        for offset, word in registers.setting_writes(settings, options, has_conversations=has_conversations):
            assert await self.try_write(offset, word), f"Writing the setting at {offset:#x} gave SLVERR"

    async def load(self, words: Iterable[int]) -> None:
        first, *others = words
        await self.write(registers.LOAD_START, first)
        for word in others:
            await self.write(registers.LOAD_DATA, word)
        assert await self.status(registers.LOADED), "The core did not take the image as whole"


async def _in_time(transfer: Any) -> Any:
    try:
        return await with_timeout(transfer, _PATIENCE * PERIOD_NS, "ns")
    except SimTimeoutError:
        raise AssertionError(f"The core hangs: AXI4-Lite gave no answer in {_PATIENCE} cycles") from None
