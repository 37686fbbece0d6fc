"""`utgen.synth`: what a core costs in a family's cells and, once routed, how fast it runs."""

import shutil
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from utgen.analysis.energy import Energy, in_standard_cells
from utgen.notebook import Shown
from utgen.store.folder import Core, read_core
from utgen.synthesis import floorplan, mapping, routing, standard_cells
from utgen.synthesis.breakdown import Area, Breakdown, LogicPath
from utgen.synthesis.targets import DEFAULT_SEED, TARGETS, PartName, TargetName, require_target, weight_of
from utgen_golden.support.errors import InputError
from utgen_golden.support.output import PathLike, replace_folder, require_replaceable_folder
from utgen_hdl.isa.geometry import ceiling
from utgen_tb.tools import toolchain

_KEPT = (
    *(mapping.NETLIST_FILE, mapping.LOG_FILE),
    *(routing.FLAGS_FILE, routing.LOG_FILE),
    *(standard_cells.VERILOG_FILE, standard_cells.STA_LOG_FILE),
)


@dataclass(frozen=True)
class Synthesis(Shown):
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
    # After routing, or after timing standard cells, which have no `part`.
    part: str | None = None
    fmax_mhz: float | None = None
    tokens_per_second: float | None = None
    critical_path: list[tuple[str, float]] = field(default_factory=list)
    # With a Liberty file only, which has no LUTs, DSPs or block RAMs. The area is in its unit.
    area: float | None = None
    ram_bits: int | None = None
    energy: Energy | None = None
    seed: int | None = None  # of the placement that routed
    # In an FPGA's cells only.
    ultra_rams: int = 0
    modules: dict[str, Area] = field(default_factory=dict)
    deepest_paths: list[LogicPath] = field(default_factory=list)


def synth(
    core: PathLike,
    *,
    target: TargetName = "ecp5",
    route: bool = False,
    part: PartName = "LFE5U-85F",
    seed: int = DEFAULT_SEED,
    clock_mhz: float = 125,
    plain: bool = False,
    liberty: PathLike | None = None,
    output: PathLike | None = None,
) -> Synthesis:
    """Synthesize a core with Yosys and, with `route`, place and route it on `part` with nextpnr.

    `seed` is the placer's; if none is given, they are tried from 0 until one routes. `clock_mhz` is the
    router's goal. A `plain` run leaves out utgen's rewriting of an ECP5's netlist, and its flags for nextpnr.
    With a `liberty` file the cells are that library's, and OpenSTA gives the clock and the energy.
    The netlist, the flags and the tools' logs are kept in the folder `output`, if one is given.
    """
    require_target(target)
    if liberty is not None and (route or plain or target != "ecp5"):
        raise InputError("A Liberty file's cells are not an FPGA's. Leave out --target, --route and --plain.")
    if route and target != "ecp5":
        raise InputError(f"--route takes only --target ecp5, and not {target}.")
    if part not in routing.PARTS:
        raise InputError(f"There is no --part {part!r}. Choose {' or '.join(routing.PARTS)}.")
    if not 1 <= clock_mhz <= 1000:
        raise InputError(f"--clock is {clock_mhz:g} MHz. Give 1 to 1,000.")
    chosen = routing.PARTS[part]
    if output is not None:
        require_replaceable_folder(output, "synthesis")
    opened = read_core(core)
    files = opened.rtl()
    if liberty is not None:
        files[standard_cells.LIBRARY_FILE] = standard_cells.read_library(liberty)
    if route:
        routing.yowasp("nextpnr_ecp5")

    with toolchain.scratch(files) as folder:
        if liberty is not None:
            result = _count_standard_cells(opened, folder)
        elif route:
            result = _routed(opened, folder, chosen, seed, clock_mhz, plain=plain)
        else:
            result = _count(target, mapping.map_to_cells(folder, opened.manifest.top, target, plain=plain))
            misfits = chosen.misfits(_needs(result)) if target == "ecp5" else []
            result.warnings.extend(f"The core needs {misfit}." for misfit in misfits)
        if output is not None:
            if result.target == "ecp5" and not plain:
                (folder / routing.FLAGS_FILE).write_text(f"{' '.join(routing.FLAGS)}\n")
            _keep(folder, output)
    return result


def _routed(
    core: Core, folder: Path, part: routing.Part, seed: int, goal_mhz: float, *, plain: bool
) -> Synthesis:
    part.require_fit(_least_needs(core, folder))
    mapped = mapping.map_to_cells(folder, core.manifest.top, "ecp5", plain=plain)
    result = _count("ecp5", mapped)
    part.require_fit(_needs(result))
    routing.register_ports(mapped.netlist, part.clock_pin)
    if not plain:
        floorplan.fix_hard_blocks(mapped.netlist, part.name)
    timing = routing.place_and_route(
        mapped.netlist,
        folder,
        part.bare_options,
        seed,
        part,
        plain=plain,
        tightened=not plain,
        goal_mhz=goal_mhz,
    )
    return replace(_with_timing(result, timing, core), part=f"{part.name}, speed 8", seed=timing.seed)


def _count_standard_cells(core: Core, folder: Path) -> Synthesis:
    rams = mapping.find_memories(folder, core.manifest.top).values()
    logic, timing, energy, warnings = in_standard_cells(core, folder)
    result = Synthesis(
        target="liberty",
        units="Standard cells, without the RAMs, wires, a clock tree, scan or pads",
        luts=0,
        carries=0,
        lut_rams=0,
        flip_flops=logic.flip_flops,
        dsps=0,
        block_rams=0,
        cells=logic.netlist.census(),
        warnings=warnings,
        area=logic.area,
        ram_bits=sum(depth * width for depth, width in rams),
        energy=energy,
    )
    return _with_timing(result, timing, core) if timing else result


def _count(target: str, mapped: mapping.Mapping) -> Synthesis:
    family = TARGETS[target]
    cells = mapped.netlist.census()

    total = partial(weight_of, cells)
    breakdown = Breakdown(mapped.netlist, family)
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
        ultra_rams=total(family.ultra_rams),
        modules=breakdown.modules(),
        deepest_paths=breakdown.deepest_paths(),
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


def _with_timing(result: Synthesis, timing: routing.Timing, core: Core) -> Synthesis:
    return replace(
        result,
        fmax_mhz=timing.fmax_mhz,
        tokens_per_second=round(timing.fmax_mhz * 1e6 / core.manifest.cycles_per_token, 1),
        critical_path=timing.critical_path,
    )


def _keep(folder: Path, output: PathLike) -> None:
    with replace_folder(output, "synthesis") as staging:
        for name in _KEPT:
            if (folder / name).exists():
                shutil.copy(folder / name, staging)
