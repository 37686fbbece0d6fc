"""`utgen.pack`: other weights for a core that already exists."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Unpack

from utgen.choices import NumberChoices, takes_choices
from utgen.cores.subject import ModelLike, Subject, follow_numbers
from utgen.integration.image import IMAGE_TAG, image_bytes, image_path, vector_scales
from utgen.integration.symbols import PACKED_TAG, packed_symbols_path, packed_symbols_text
from utgen.integration.vectors import CANDIDATES, LONGEST, VECTORS_TAG, samples, vectors_path, vectors_text
from utgen.store.folder import Core, DamagedCore, read_core
from utgen_golden.integer.model import IntegerModel
from utgen_golden.passes import pipeline
from utgen_golden.support.errors import InputError
from utgen_golden.support.output import PathLike, require_replaceable_file, write_file
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.fingerprint import outline

_MISFITS_SHOWN = 4


@dataclass(frozen=True)
class Packed:
    """What a 1 stands for changes with the weights: in a request with `encoder="host"`, and in a, b and c.

    `numbers` to `drift` are the check against float, as in `core.json`. `symbols` is the C file that names
    this model's ids.
    """

    image: Path
    bytes: int
    fingerprint: int
    encoder_scale: float | None
    vector_scales: dict[str, float]
    numbers: str
    agreement: float
    divergence: float
    checked_on: str
    drift: str | None
    symbols: Path


@takes_choices()
def pack(
    model: ModelLike,
    core: PathLike,
    output: PathLike,
    *,
    vectors: PathLike | None = None,
    **choices: Unpack[NumberChoices],
) -> Packed:
    """Quantize a model into an image that a host can give to `core`, or say why it does not fit.

    The model's symbols for the driver go beside it, as IMAGE_symbols.c without the image's suffix.
    `vectors` is where to write this model's vectors for the core's Verilog testbench.
    """
    require_replaceable_file(output, IMAGE_TAG)
    symbols = packed_symbols_path(Path(output))
    if vectors is not None:
        if Path(vectors).resolve() in (Path(output).resolve(), symbols.resolve()):
            raise InputError(f"--output and --vectors would both write {vectors}. Give each its own file.")
        require_replaceable_file(vectors, VECTORS_TAG)
    opened = read_core(core)
    for path in filter(None, (output, vectors)):
        _require_not_part_of(opened, Path(path))
    require_replaceable_file(symbols, PACKED_TAG)
    built = _built_design(opened)
    follow_numbers(choices, opened.manifest)
    subject = Subject.to_build(model, **choices)
    _require_fit(subject.integer, built.model, opened)

    design = replace(built, model=replace(subject.integer, sampler=built.model.sampler))
    check = subject.check()
    image = image_bytes(design)
    if vectors is not None:
        runs = samples(design, subject.short_samples(CANDIDATES, LONGEST))
        write_file(vectors, vectors_text(design, runs), mark=VECTORS_TAG)
    write_file(symbols, packed_symbols_text(subject.model, opened.manifest.top), mark=PACKED_TAG)
    write_file(output, image, mark=IMAGE_TAG)
    encoder_scale = design.model.encoder_scale if design.host_encoder else None
    return Packed(
        Path(output),
        len(image),
        design.executable.fingerprint,
        encoder_scale,
        vector_scales(design),
        subject.numbers,
        **asdict(check),
        symbols=symbols,
    )


def _require_not_part_of(core: Core, path: Path) -> None:
    own = (image_path(core.manifest.top), vectors_path(core.manifest.top))
    if path.resolve() in [(core.folder / file).resolve() for file in own]:
        raise InputError(f"{path} belongs to the core's own model. Choose another name.")


def _built_design(core: Core) -> Design:
    """The core's own image shows that its layout has been understood, before other weights rely on that."""
    design = core.design()
    path = image_path(core.manifest.top)
    if image_bytes(design) != core.read(path):
        raise DamagedCore(
            f"{core.folder / path} is not the image of the core's own model, so it or core.json has been "
            "changed. Restore it, or run `utgen generate` again."
        )
    return design


def _require_fit(model: IntegerModel, built: IntegerModel, core: Core) -> None:
    found = outline(model)
    wanted = outline(built)
    misfits = [
        f"{name} is {found.get(name, 'absent')} in the model and {wanted.get(name, 'absent')} in the core"
        for name in wanted | found
        if found.get(name) != wanted.get(name)
    ]
    if misfits and outline(_as_quantized_today(core)) != wanted:
        raise InputError(
            f"The number formats have been corrected since {core.folder} was generated, and it has no room "
            "for today's. Generate the core again, from the model: a core keeps its own integers."
        )
    if misfits:
        more = f"; and {len(misfits) - _MISFITS_SHOWN} more" if len(misfits) > _MISFITS_SHOWN else ""
        raise InputError(
            f"The model does not fit {core.folder}: {'; '.join(misfits[:_MISFITS_SHOWN])}{more}. "
            "A core runs only models of its own shape and options, so generate a core for this one."
        )


def _as_quantized_today(core: Core) -> IntegerModel:
    return pipeline.outline(core.model(), core.manifest.numbers, core.manifest.weight_bits)
