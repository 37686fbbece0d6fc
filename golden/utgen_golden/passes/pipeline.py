"""The passes in their order, with the verifier after each.

Which operations there are depends on shapes and options alone, never on values, so that other weights can
be loaded into the same core.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from utgen_golden.integer.model import IntegerModel
from utgen_golden.ir.fused import Fused
from utgen_golden.ir.operations import Operation
from utgen_golden.ir.printing import show
from utgen_golden.ir.program import Program, Small
from utgen_golden.ir.verifier import verify
from utgen_golden.numbers import FORMATS, WEIGHT_BITS, Formats, Numbers
from utgen_golden.passes.biases import drop_absent_biases, keeps_biases
from utgen_golden.passes.bounds import bound_ranges
from utgen_golden.passes.calibration import calibrate
from utgen_golden.passes.compensation import Correlations
from utgen_golden.passes.convert import insert_conversions
from utgen_golden.passes.equalisation.equalise import Equalised, equalise
from utgen_golden.passes.equalisation.statistics import measure_keys
from utgen_golden.passes.fold import fold_norms, fold_step_signal
from utgen_golden.passes.front_end import float_program
from utgen_golden.passes.fuse import fuse
from utgen_golden.passes.level import add_level
from utgen_golden.passes.rounding import round_constants
from utgen_golden.passes.samples import text_samples
from utgen_golden.passes.scales import Scales
from utgen_golden.passes.selection import add_selection
from utgen_golden.passes.shrink import shrink_embeddings
from utgen_golden.passes.tail import derive_tails
from utgen_golden.passes.unroll import unroll
from utgen_golden.reference.model import Model

Printer = Callable[[str, str], object]
"""Is given each stage's name and its program as text."""


def quantize(
    model: Model,
    calibration: Sequence[Sequence[int]] | None = None,
    numbers: Numbers = "static",
    printer: Printer | None = None,
    *,
    weight_bits: int = WEIGHT_BITS,
) -> IntegerModel:
    """Static numbers take `calibration`: sample inputs as ids, by default the model's own, or else random."""
    pipeline = Pipeline(replace(FORMATS[numbers], weight_bits=weight_bits), printer)
    program = pipeline.write(model)
    samples = text_samples(model) if pipeline.formats.dynamic else []
    measured = measure_keys(program, samples, has_biases=keeps_biases(model))
    canonical = add_level(program, equalise(program, measured))
    unfused = pipeline.lower(pipeline.checked("equalise", canonical.program))
    if pipeline.formats.dynamic:
        ranges = bound_ranges(unfused)
    else:
        inputs = [model.parse(text) for text in model.calibration] if calibration is None else calibration
        ranges = calibrate(unfused, model, inputs)
    fused = pipeline.fuse(unfused)
    scales = Scales(fused, unfused, ranges, pipeline.formats)
    correlations = Correlations(unfused, samples) if samples else None
    rounded = canonical.restate(round_constants(fused, scales, correlations), unfused)
    return pipeline.finish(pipeline.checked("round", rounded), model)


def outline(model: Model, numbers: Numbers = "static", weight_bits: int = WEIGHT_BITS) -> IntegerModel:
    """All that the compiler needs, without reading a weight. It has no integers yet, so it cannot run."""
    pipeline = Pipeline(replace(FORMATS[numbers], weight_bits=weight_bits))
    program = pipeline.write(model)
    unfused = pipeline.lower(add_level(program, Equalised(program, {}, {})).program)
    return pipeline.finish(pipeline.fuse(unfused), model)


@dataclass(frozen=True)
class Pipeline:
    formats: Formats
    printer: Printer | None = None

    def prepare(self, model: Model) -> Program[Operation]:
        """The last float program, but not equalised. An integer result stands for its value of that label."""
        return self.unroll(self.lower(self.write(model)))

    def write(self, model: Model) -> Program[Operation]:
        return self.checked("front end", float_program(model))

    def unroll(self, program: Program[Small]) -> Program[Small]:
        return self.checked("unroll", unroll(program)) if program.options.inner_steps else program

    def lower(self, program: Program[Operation]) -> Program[Operation]:
        program = self.checked("fold the step's signal", fold_step_signal(program))
        # With dynamic numbers a gain in the weights would double their error, and codes cannot sum to zero.
        if not (self.formats.dynamic or self.formats.has_codes):
            program = self.checked("fold norms", fold_norms(program))
        if self.formats.dynamic and self.formats.has_codes:
            program = self.checked("shrink embeddings", shrink_embeddings(program))
        return self.checked("convert", insert_conversions(program)) if self.formats.dynamic else program

    def fuse(self, program: Program[Operation]) -> Program[Fused]:
        return self.checked("fuse", fuse(program, self.formats))

    def finish(self, program: Program[Fused], model: Model) -> IntegerModel:
        if self.formats.dynamic:  # Static numbers keep the offsets of K and V in biases.
            program = self.checked("drop absent biases", drop_absent_biases(program, model))
        program = self.unroll(program)
        return IntegerModel(self.checked("tail", add_selection(derive_tails(program))), self.formats)

    def checked(self, stage: str, program: Program[Small]) -> Program[Small]:
        if self.printer is not None:
            self.printer(stage, show(program))
        verify(program)
        return program
