"""A real DRAM controller as a core's external memory."""

import re
from dataclasses import dataclass
from importlib.resources import files
from importlib.util import find_spec

from utgen_golden.support.errors import InputError
from utgen_hdl.memory_port import Window
from utgen_tb.dram.model import model_text

BUS_BITS, BYTES = 128, 1 << 28


@dataclass(frozen=True)
class Dram:
    """LiteDRAM as on an Arty: 256 MiB of DDR3, behind a bus of 128 bits at 100 MHz."""

    base: int = 0

    is_ideal = False

    def verilog(self, window: Window) -> str:
        if (window.port.ports, window.port.bus_bits) != (1, BUS_BITS):
            raise InputError(f"LiteDRAM has one port of {BUS_BITS} bits; give the core as many --bus-bits")
        if (end := self.base + window.bytes) > BYTES:
            raise InputError(
                f"the core's memory ends at {end:,} bytes, and LiteDRAM's chip has {BYTES:,}; "
                "give a lower base, a shorter context or a smaller model"
            )
        if not find_spec("litedram"):
            raise InputError("LiteDRAM is not installed. Install it with `pip install 'utgen[soc]'`.")
        from utgen_tb.dram import litedram_core

        # The controller drives the outputs, so they are nets and not variables.
        ports = re.sub(r"output reg(?! \[63:0\] beats_)", "output wire", model_text().partition("\n);\n")[0])
        body = (files(__package__) / "dram_body.vh").read_text()
        return f"{ports}\n);\n{body}{litedram_core.verilog()}"
