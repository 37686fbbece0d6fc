"""`utgen.synth`: what a core costs in a family's cells and, once routed, how fast it runs."""

import shutil
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from utgen.cores.folder import Core, read_core
from utgen.synthesis import mapping, routing
from utgen.synthesis.targets import TARGETS, PartName, TargetName, require_target
from utgen_hdl.geometry import ceiling
from utgen_support import toolchain
from utgen_support.errors import InputError
from utgen_support.output import PathLike, replace_folder, require_replaceable_folder


@dataclass(frozen=True)
class Synthesis:
    """Yosys's counts. `luts` leaves out those inside `carries` and `lut_rams`; `cells` has every type."""

    target: str
    units: str
    luts: int
    carries: int
    lut_rams: int
    flip_flops: int
    dsps: int
    block_rams: int
    cells: dict[str, int]
    warnings: list[str]
    # After routing only.
    part: str | None = None
    fmax_mhz: float | None = None
    tokens_per_second: float | None = None
    critical_path: list[tuple[str, float]] = field(default_factory=list)


def synth(
    core: PathLike,
    *,
    target: TargetName = "ecp5",
    route: bool = False,
    part: PartName = "LFE5U-85F",
    seed: int = 0,
    output: PathLike | None = None,
) -> Synthesis:
    """Synthesize a core with Yosys and, with `route`, place and route it on `part` with nextpnr.

    `seed` is the placer's. The netlist and the tools' logs are kept in the folder `output`, if one is given.
    """
    require_target(target)
    if route and target != "ecp5":
        raise InputError(f"Only the target ecp5 can be routed, and not {target}.")
    if part not in routing.PARTS:
        raise InputError(f"There is no part {part!r}. Choose {' or '.join(routing.PARTS)}.")
    chosen = routing.PARTS[part]
    if output is not None:
        require_replaceable_folder(output, "synthesis")
    opened = read_core(core)
    files = opened.rtl()
    if route:
        routing.yowasp("nextpnr_ecp5")

    with toolchain.scratch(files) as folder:
        if route:
            chosen.require_fit(_least_needs(opened, folder))
        mapped = mapping.map_to_cells(folder, opened.manifest.top, target)
        result = _count(target, mapped)
        if route:
            chosen.require_fit(_needs(result))
            routing.register_ports(mapped.netlist)
            timing = routing.place_and_route(mapped.netlist, folder, chosen.bare_options, seed, chosen)
            result = _with_timing(result, timing, opened, part)
        elif target == "ecp5":
            result.warnings.extend(f"The core needs {misfit}." for misfit in chosen.misfits(_needs(result)))
        if output is not None:
            _keep(folder, output)
    return result


def _count(target: str, mapped: mapping.Mapping) -> Synthesis:
    family, cells = TARGETS[target], mapped.netlist.census()

    def total(kinds: dict[str, int]) -> int:
        return sum(
            count * weight
            for cell, count in cells.items()
            for pattern, weight in kinds.items()
            if fnmatchcase(cell, pattern)
        )

    return Synthesis(
        target=target,
        units=family.note,
        luts=total(family.luts),
        carries=total(family.carries),
        lut_rams=total(family.lut_rams),
        flip_flops=total(family.flip_flops),
        dsps=total(family.dsps),
        block_rams=total(family.block_rams),
        cells=cells,
        warnings=[*mapped.warnings, *filter(None, [family.caveat])],
    )


def _least_needs(core: Core, folder: Path) -> dict[str, int]:
    """What can be told before synthesis."""
    rams = mapping.find_memories(folder, core.manifest.top).values()
    bits = sum(depth * width for depth, width in rams if depth >= mapping.LARGE_DEPTH)
    return {"DSPs": core.manifest.lanes, "block RAMs": ceiling(bits, routing.BLOCK_RAM_BITS)}


def _needs(result: Synthesis) -> dict[str, int]:
    return {
        "LUTs": result.luts + 2 * result.carries + 6 * result.lut_rams,
        "flip-flops": result.flip_flops,
        "DSPs": result.dsps,
        "block RAMs": result.block_rams,
    }


def _with_timing(result: Synthesis, timing: routing.Timing, core: Core, part: str) -> Synthesis:
    return replace(
        result,
        part=f"{part}, speed 8",
        fmax_mhz=timing.fmax_mhz,
        tokens_per_second=round(timing.fmax_mhz * 1e6 / core.manifest.cycles_per_token, 1),
        critical_path=timing.critical_path,
    )


def _keep(folder: Path, output: PathLike) -> None:
    with replace_folder(output, "synthesis") as staging:
        for name in (mapping.NETLIST_FILE, mapping.LOG_FILE, routing.LOG_FILE):
            if (folder / name).exists():
                shutil.copy(folder / name, staging)
