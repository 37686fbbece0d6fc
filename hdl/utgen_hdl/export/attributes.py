"""The attributes by which Vivado's block designs know a core's ports as interfaces."""

from collections.abc import Iterable

from utgen_hdl.memory_port import OUTSTANDING, MemoryPort

_STREAM, _BUS = "xilinx.com:interface:axis:1.0", "xilinx.com:interface:aximm:1.0"


def port_attributes(ports: Iterable[str], memory: MemoryPort | None) -> dict[str, dict[str, str]]:
    ports = list(ports)
    reset, polarity = ("rst", "HIGH") if "rst" in ports else ("rst_n", "LOW")
    signals = {"clk": ("clock", "CLK"), reset: ("reset", "RST"), "irq": ("interrupt", "INTERRUPT")}
    present = dict.fromkeys(port.rpartition("_")[0] for port in ports if port not in signals)
    parameters = {
        "clk": f"ASSOCIATED_BUSIF {':'.join(present)}, ASSOCIATED_RESET {reset}",
        reset: f"POLARITY ACTIVE_{polarity}",
        "irq": "SENSITIVITY LEVEL_HIGH",
        "s_axil_awaddr": "PROTOCOL AXI4LITE",
    }
    if memory:
        # Told nothing, an interconnect lets a master have two bursts outstanding, which halves its speed.
        bursts = (
            f"PROTOCOL AXI4, NUM_READ_OUTSTANDING {OUTSTANDING}, NUM_WRITE_OUTSTANDING {OUTSTANDING}, "
            f"MAX_BURST_LENGTH {memory.longest_burst}, SUPPORTS_NARROW_BURST 0"
        )
        parameters |= {f"{name}_awaddr": bursts for name in memory.names}
    attributes = {}
    for port in ports:
        if port in signals:
            kind, role = signals[port]
            info = f"xilinx.com:signal:{kind}:1.0 {port} {role}"
        else:
            interface, _, role = port.rpartition("_")
            info = f"{_STREAM if interface.endswith('axis') else _BUS} {interface} {role.upper()}"
        attributes[port] = {"X_INTERFACE_INFO": info}
        if port in parameters:
            attributes[port]["X_INTERFACE_PARAMETER"] = parameters[port]
    return attributes
