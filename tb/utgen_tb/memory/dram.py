"""A real DRAM controller as a core's external memory."""

from dataclasses import dataclass
from importlib.resources import files
from importlib.util import find_spec

from utgen_hdl.compiler.executable import Window
from utgen_support.errors import InputError

BUS_BITS, BYTES = 128, 1 << 28


@dataclass(frozen=True)
class Dram:
    """LiteDRAM as on an Arty: 256 MiB of DDR3, behind a bus of 128 bits at 100 MHz."""

    base: int = 0

    is_ideal = False

    def verilog(self, window: Window) -> str:
        if window.port.bus_bits != BUS_BITS:
            raise InputError(f"LiteDRAM's bus has {BUS_BITS} bits; give the core as many bus_bits")
        if (end := self.base + window.bytes) > BYTES:
            raise InputError(
                f"the core's memory ends at {end:,} bytes, and LiteDRAM's chip has {BYTES:,}; "
                "give a lower base, a shorter context or a smaller model"
            )
        if not find_spec("litedram"):
            raise InputError("LiteDRAM is not installed. Install it with `pip install 'utgen[soc]'`.")
        from utgen_tb.memory import litedram_core

        return (files(__package__) / "dram_memory.v").read_text() + litedram_core.verilog()
