"""How quickly a core with external memory would generate, on a board or at a bandwidth. All is estimated."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from utgen_golden.support.errors import InputError, flag

BoardName = Literal["ulx3s", "orangecrab", "ecpix5", "butterstick", "arty"]

USUAL_CLOCK_MHZ = 100.0
# Of the peak, as a bare sequential reader gets them through LiteDRAM in simulation.
_SDR_SHARE, _DDR3_SHARE = 0.97, 0.89


class Platform(NamedTuple):
    """`bandwidth` is what the memory sustains, in MB/s."""

    name: str
    bandwidth: float
    clock_mhz: float
    mebibytes: int | None = None


# With the clocks and the memory chips that litex-boards takes by default. Some are sold with larger chips.
BOARDS: dict[BoardName, Platform] = {
    "ulx3s": Platform("ULX3S", 100 * _SDR_SHARE, 50, 32),
    "orangecrab": Platform("OrangeCrab", 384 * _DDR3_SHARE, 48, 128),
    "ecpix5": Platform("ECPIX-5", 600 * _DDR3_SHARE, 75, 512),
    "butterstick": Platform("ButterStick", 600 * _DDR3_SHARE, 75, 256),
    "arty": Platform("Arty A7", 1600 * _DDR3_SHARE, 100, 256),
}


@dataclass(frozen=True)
class Speed:
    """`has_room` tells whether a board's memory holds the core's window."""

    on: str
    bandwidth: float
    clock_mhz: float
    estimated_tokens_per_second: float
    limited_by: Literal["memory", "core"]
    has_room: bool | None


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


def speed_on(platform: Platform, token_bytes: int, token_cycles: int, window_bytes: int) -> Speed:
    """The slower of the memory and the core sets the pace."""
    by_memory, by_core = platform.bandwidth * 1e6 / token_bytes, platform.clock_mhz * 1e6 / token_cycles
    return Speed(
        on=platform.name,
        bandwidth=round(platform.bandwidth, 1),
        clock_mhz=platform.clock_mhz,
        estimated_tokens_per_second=float(f"{min(by_memory, by_core):.3g}"),
        limited_by="memory" if by_memory <= by_core else "core",
        has_room=None if platform.mebibytes is None else window_bytes <= platform.mebibytes << 20,
    )
