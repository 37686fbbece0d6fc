"""What the K/V buffer and halting save in the energy of an ASIC's logic, and in the traffic of its RAMs."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
from numpy.typing import NDArray

from utgen.benchmarks.studies import Rows
from utgen.benchmarks.workloads import BENCHMARKS
from utgen.cores.subject import Subject
from utgen.integration.files import integration_files
from utgen.integration.image import image_bytes
from utgen.integration.vectors import Sample, vectors_text
from utgen.synthesis import standard_cells
from utgen.synthesis.switching import Meter, Run
from utgen_golden.model.settings import Settings
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import InputError
from utgen_golden.support.output import PathLike
from utgen_hdl.compiler.design import Design
from utgen_hdl.export.files import DEFAULT_NAME, core_rtl
from utgen_hdl.perf.estimate import Workload, replay
from utgen_tb.tools import toolchain

WORD = "sharif"  # Only one, since it takes minutes in gates.


def energy(liberty: PathLike) -> Rows:
    """g2p at 64 lanes, in the cells of a library."""
    library = {standard_cells.LIBRARY_FILE: standard_cells.read_library(liberty)}
    if (opensta := standard_cells.find_opensta()) is None:
        raise InputError(standard_cells.NO_OPENSTA)
    benchmark = BENCHMARKS["g2p-64"]
    model = benchmark.subject.model
    design = benchmark.design
    rtl = core_rtl(design, asic=True)
    word = model.parse(WORD)
    check = asdict(benchmark.subject.check())
    files = integration_files(design, model, DEFAULT_NAME, False, "high", [], rtl.rams, [word], check)
    with toolchain.scratch(rtl.files | library) as folder:
        logic = standard_cells.map_to_library(folder, DEFAULT_NAME)
        _, prices = standard_cells.analyse(folder, logic.netlist, opensta)
        meter = Meter(folder, logic, prices, [bytes(files[f"testbench/{DEFAULT_NAME}_testbench.v"])])
        return savings(meter, model, design, word)


def savings(meter: Meter, model: Model, design: Design, ids: Sequence[int]) -> Rows:
    """The same gates run the request twice: with the model's weights, and with some that never halt."""
    restless = Subject.to_measure(_never_stopping(model), numbers=design.model.formats.name)
    costs = []
    settings = Settings()
    for variant in (design, restless.design(design.geometry.lanes)):
        sample = Sample.of(variant, ids, settings)
        run = meter.run(vectors_text(variant, [sample]), image_bytes(variant))[0]
        costs += [_cost(run, slice(None)), _without_buffer(run, variant, Workload.of(sample.reply))]
        settings = Settings(token_limit=len(sample.reply.tokens))
    names = ("as built", "no K/V buffer", "no halting", "neither")
    return [
        {
            "core": name,
            "cycles": round(cycles),
            "nanojoules": round(joules * 1e9),
            "ratio": round(joules / costs[0][1], 2),
            "RAM bits": round(bits),
        }
        for name, (cycles, joules, bits) in zip(names, np.array(costs).tolist(), strict=True)
    ]


def _never_stopping(model: Model) -> Model:
    """Every position takes every step, and only the limit ends a reply."""
    tensors = {name: tensor.copy() for name, tensor in model.tensors.items()}
    for name in tensors:
        if ".halting." in name:
            tensors[name][...] = -8 * name.endswith("bias")
    tensors["output.bias"][list(model.options.decoder.ends)] = -50
    return Model(model.options, tensors, model.calibration)


def _cost(run: Run, span: slice) -> NDArray[np.float64]:
    """Cycles, joules and the RAMs' bits."""
    joules = run.joules[span]
    return np.array([len(joules), joules.sum(), run.bits_read[span].sum() + run.bits_written[span].sum()])


def _without_buffer(run: Run, design: Design, workload: Workload) -> NDArray[np.float64]:
    """As in `cycles_without_buffer`: each token pays again for what the positions before it took in `run`."""
    first = replay(design, replace(workload, decoder_steps=workload.decoder_steps[: workload.given]))
    leaves = np.flatnonzero(run.gives_token) + 1
    starts = [max(0, leaves[0] - first.by_stage["decoder"]), *leaves[:-1]]
    output = first.by_operation["output"]
    positions = [_cost(run, slice(start, end - output)) for start, end in zip(starts, leaves, strict=True)]
    return _cost(run, slice(None)) + np.cumsum(positions, axis=0)[:-1].sum(axis=0)
