"""Puts the Verilog model of external memory beside a core."""

from dataclasses import dataclass
from importlib.resources import files
from typing import Self

from amaranth.lib import wiring

from utgen_hdl.memory_port import PAGE_BYTES, Window
from utgen_hdl.perf.memory_timing import LATENCY
from utgen_hdl.rtl.dma.master import axi_signature

MODEL_FILE, IMAGE_FILE = "axi_memory.v", "image.bin"

# The model's inputs and outputs besides the bus, with their widths.
CONTROLS = {
    "base": 64,
    "latency": 16,
    "write_lag": 16,
    "stalls": 8,
    "failing_read": 32,
    "failing_write": 32,
    "failure": 2,
    "reload": 1,
}
FINDINGS = {"violation": 8 * 48, "beats_read": 64, "beats_written": 64, "owes": 1}

_IGNORED = ("lock", "cache", "prot", "qos")


@dataclass(frozen=True)
class Conditions:
    """By default the ideal memory. `stalls` is the share in 256 of cycles in which each channel pauses."""

    base: int = 0
    latency: int = LATENCY
    stalls: int = 0

    @classmethod
    def unsteady(cls, window: Window) -> Self:
        """It pauses at random, and the window lies across the top bit of an address."""
        addresses = 1 << window.port.address_bits
        base = min(addresses // 2 - PAGE_BYTES, addresses - window.bytes)
        return cls(base, UNSTEADY.latency, UNSTEADY.stalls)

    @property
    def is_ideal(self) -> bool:
        return (self.latency, self.stalls) == (LATENCY, 0)

    def verilog(self, window: Window) -> str:
        return model_text()


UNSTEADY = Conditions(latency=8, stalls=40)


def model_text() -> str:
    return (files(__package__) / MODEL_FILE).read_text()


def bus_members(window: Window) -> dict[str, wiring.Member]:
    """Each signal of each of a core's ports to memory, by its name in the Verilog."""
    members = axi_signature(window.port).members
    return {f"{port}_{name}": members[name] for port in window.port.names for name in members}


def memory_nets(window: Window) -> dict[str, str]:
    """What each of the model's AXI signals is joined to. It has those of all the ports side by side."""
    return {
        name: "{" + ", ".join(f"{port}_{name}" for port in reversed(window.port.names)) + "}"
        for name in axi_signature(window.port).members
        if not name.endswith(_IGNORED)
    }


def instance(window: Window, image: str = IMAGE_FILE) -> str:
    """On the nets of `bus_members`, and `memory_*`."""
    port = window.port
    parameters: dict[str, object] = {
        "PORTS": port.ports,
        "BUS_BITS": port.bus_bits,
        "ADDRESS_BITS": port.address_bits,
        "BURST_BEATS": port.burst_beats,
    }
    parameters |= {
        "IMAGE_BYTES": f"64'd{window.image_bytes}",
        "BYTES": f"64'd{window.bytes}",
        "IMAGE": f'"{image}"',
    }
    nets = {"clk": "clk", "rst": "rst"} | {name: f"memory_{name}" for name in CONTROLS | FINDINGS}
    nets |= memory_nets(window)
    settings = ", ".join(f".{name}({value})" for name, value in parameters.items())
    connections = ", ".join(f".{port}({net})" for port, net in nets.items())
    return f"  axi_memory #({settings}) memory ({connections});\n"
