"""What differs between the families that a core can be synthesized for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Literal

from utgen_golden.support.errors import InputError

PartName = Literal["LFE5U-45F", "LFE5U-85F"]  # that a core can be routed on
TargetName = Literal["ecp5", "xilinx", "ultrascale", "ice40", "generic"]

_WIDENERS = ("MUXF?", "PFUMX", "L6MUX21")  # These join LUTs into a wider one.


@dataclass(frozen=True)
class Target:
    """Each resource maps a pattern of cell types to how much of the resource such a cell counts for."""

    script: str
    luts: dict[str, int]
    carries: dict[str, int]
    lut_rams: dict[str, int]
    flip_flops: dict[str, int]
    dsps: dict[str, int]
    block_rams: dict[str, int]
    dsp_operand_bits: tuple[int, int] | None
    note: str
    caveat: str | None = None
    ultra_rams: dict[str, int] = field(default_factory=dict)
    has_models: bool = True  # of all its cells, so that its netlists can be simulated

    def is_logic(self, cell: str) -> bool:
        """Whether it has no clock. Shift registers are counted among the LUTs, and do have one."""
        return any(fnmatchcase(cell, kind) for kind in (*self.luts, *self.carries, *_WIDENERS)) and (
            not cell.startswith("SRL")
        )


def weight_of(cells: Mapping[str, int], kinds: dict[str, int]) -> int:
    """How much of a resource that many cells of each type take."""
    return sum(
        count * weight
        for cell, count in cells.items()
        for pattern, weight in kinds.items()
        if fnmatchcase(cell, pattern)
    )


TARGETS: dict[str, Target] = {
    "ecp5": Target(
        script="synth_ecp5 -top {top}",
        luts={"LUT4": 1},
        carries={"CCU2C": 1},
        lut_rams={"TRELLIS_DPR16X4": 1},
        flip_flops={"TRELLIS_FF": 1},
        dsps={"MULT18X18D": 1},
        block_rams={"DP16KD": 1},
        dsp_operand_bits=(18, 18),
        note="Lattice ECP5: 4-input LUTs, 18 x 18 DSPs, block RAMs of 18 Kbit",
    ),
    "xilinx": Target(
        script="synth_xilinx -top {top} -family xc7 -flatten -noiopad -noclkbuf",
        luts={"LUT?": 1, "INV": 1, "SRL*": 1},
        carries={"CARRY4": 1},
        lut_rams={"RAM[0-9]*": 1},
        flip_flops={"FD*": 1},
        dsps={"DSP48*": 1},
        block_rams={"RAMB18*": 1, "RAMB36*": 2},
        dsp_operand_bits=(25, 18),
        note="Xilinx 7 series: 6-input LUTs, 25 x 18 DSPs, block RAMs of 18 Kbit (a RAMB36 counts as two)",
    ),
    "ice40": Target(
        script="setattr -unset ram_style m:*; synth_ice40 -top {top}",  # It has no RAMs of LUTs to ask for.
        luts={"SB_LUT4": 1},
        carries={"SB_CARRY": 1},
        lut_rams={},
        flip_flops={"SB_DFF*": 1},
        dsps={"SB_MAC16": 1},
        block_rams={"SB_RAM40*": 1},
        dsp_operand_bits=None,
        note="Lattice iCE40: 4-input LUTs, which also make the multipliers, and block RAMs of 4 Kbit",
        caveat="The multipliers are counted in LUTs, and not in DSPs: only UltraPlus parts have any, and "
        "with `synth_ice40 -dsp` Yosys 0.69 silently drops multipliers from a registered multiply-add tree.",
    ),
    "generic": Target(
        script="synth -top {top} -flatten -noalumacc -run :fine; opt -fast -full; maccmap; "
        "techmap -dont_map $mul; opt -fast; dffunmap; abc -lut 4; opt -fast",
        luts={"$lut": 1},
        carries={},
        lut_rams={},
        flip_flops={"$_*DFF*": 1},
        dsps={"$mul": 1},
        block_rams={"$mem_v2": 1},
        dsp_operand_bits=None,
        note="Generic cells: 4-input LUTs, with each multiplier and each memory counted whole",
    ),
}
TARGETS["ultrascale"] = replace(
    TARGETS["xilinx"],
    script="synth_xilinx -top {top} -family xcup -uram -flatten -noiopad -noclkbuf",
    carries={"CARRY?": 1},
    ultra_rams={"URAM*": 1},
    dsp_operand_bits=(27, 18),
    note="Xilinx UltraScale+: 6-input LUTs, 27 x 18 DSPs, block RAMs of 18 Kbit (a RAMB36 counts as two)",
    has_models=False,
)
SIMULATED_TARGETS = [name for name, target in TARGETS.items() if target.has_models]


def require_target(target: str) -> None:
    if target not in TARGETS:
        raise InputError(f"There is no --target {target!r}. Choose one of {', '.join(TARGETS)}.")


class _Unchosen(int):
    """A default that can be told from the same number given by a user."""


DEFAULT_SEED = _Unchosen(0)  # The placer's, which alone may give way to others.
