"""How quickly a core would generate, on a board or at a bandwidth. All is estimated."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from utgen_golden.support.errors import InputError, flag

BoardName = Literal["ulx3s", "orangecrab", "ecpix5", "butterstick", "arty", "kv260", "u50"]

USUAL_CLOCK_MHZ = 100.0
# Of the peak, as a bare sequential reader gets them through LiteDRAM in simulation.
_SDR_SHARE, _DDR3_SHARE = 0.97, 0.89
_KV260_SHARE = 0.93  # as Hummingbird measured it


class Platform(NamedTuple):
    """`bandwidth` is what the memory sustains, in MB/s. `part` ends the name of one of `PARTS`."""

    name: str
    bandwidth: float
    clock_mhz: float
    mebibytes: int | None = None
    part: str | None = None
    ports: int = 1
    bus_bits: int = 128


# The first five have the clocks and the chips that litex-boards takes by default. Some come with larger ones.
BOARDS: dict[BoardName, Platform] = {
    "ulx3s": Platform("ULX3S", 100 * _SDR_SHARE, 50, 32, "LFE5U-85F", bus_bits=32),
    "orangecrab": Platform("OrangeCrab", 384 * _DDR3_SHARE, 48, 128, "LFE5U-25F"),
    "ecpix5": Platform("ECPIX-5", 600 * _DDR3_SHARE, 75, 512, "LFE5U-85F"),
    "butterstick": Platform("ButterStick", 600 * _DDR3_SHARE, 75, 256, "LFE5U-85F"),
    "arty": Platform("Arty A7", 1600 * _DDR3_SHARE, 100, 256, "XC7A35T"),
    "kv260": Platform("KV260", 19_200 * _KV260_SHARE, 300, 4096, "XCK26", ports=4),
    "u50": Platform("Alveo U50", 201_000, 300, 8192, "XCU50", ports=16, bus_bits=256),
}


class Load(NamedTuple):
    bytes: int
    cycles: int


@dataclass(frozen=True)
class Speed:
    """`has_room` tells whether a board's memory holds the window, and `lacks` what its FPGA is short of."""

    on: str
    bandwidth: float
    clock_mhz: float
    estimated_tokens_per_second: float
    limited_by: Literal["memory", "core"]
    has_room: bool | None
    estimated_seconds_to_first_token: float | None = None
    lacks: list[str] = field(default_factory=list)


def choose_platform(
    board: BoardName | None, bandwidth: float | None, clock_mhz: float | None
) -> Platform | None:
    for name, value in (("bandwidth", bandwidth), ("clock", clock_mhz)):
        if value is not None and not (isinstance(value, int | float) and 0 < value < 1e9):
            raise InputError(f"{flag(name)} is {value!r:.60}; give a number above 0, in MB/s or MHz")
    if board is not None and bandwidth is not None:
        raise InputError("give either --board or --bandwidth, and not both")
    if bandwidth is not None:
        return Platform(f"{bandwidth:,g} MB/s", bandwidth, clock_mhz or USUAL_CLOCK_MHZ)
    if board is None:
        if clock_mhz is not None:
            raise InputError("--clock alone tells no speed; give --board or --bandwidth too")
        return None
    if board not in BOARDS:
        raise InputError(f"--board is {board!r:.60}; give one of {', '.join(BOARDS)}")
    return BOARDS[board]._replace(clock_mhz=clock_mhz or BOARDS[board].clock_mhz)


def speed_on(
    platform: Platform, token: Load, first_token: Load, window_bytes: int, lacks: list[str]
) -> Speed:
    """The slower of the memory and the core sets the pace."""

    def seconds(load: Load) -> tuple[float, float]:
        return load.bytes / platform.bandwidth / 1e6, load.cycles / platform.clock_mhz / 1e6

    by_memory, by_core = seconds(token)
    return Speed(
        on=platform.name,
        bandwidth=round(platform.bandwidth, 1),
        clock_mhz=platform.clock_mhz,
        estimated_tokens_per_second=float(f"{1 / max(by_memory, by_core):.3g}"),
        limited_by="memory" if by_memory >= by_core else "core",
        has_room=None if platform.mebibytes is None else window_bytes <= platform.mebibytes << 20,
        estimated_seconds_to_first_token=float(f"{max(seconds(first_token)):.3g}"),
        lacks=lacks,
    )
