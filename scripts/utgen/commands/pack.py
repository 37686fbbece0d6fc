"""`utgen.pack`: other weights for a core that already exists."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Unpack

from utgen.choices import PackChoices, takes_choices
from utgen.cores.inputs import short_inputs
from utgen.cores.subject import ModelLike, Subject
from utgen.integration.image import IMAGE_TAG, image_contents, image_path, vector_scales
from utgen.integration.symbols import PACKED_TAG, packed_symbols_path, packed_symbols_text
from utgen.integration.vectors import CANDIDATES, LONGEST, VECTORS_TAG, samples, vectors_path, vectors_text
from utgen.notebook import Shown
from utgen.store.folder import Core, read_core
from utgen_golden.support.errors import InputError
from utgen_golden.support.output import PathLike, require_replaceable_file, write_file
from utgen_hdl.compiler.pipeline import require_buildable


@dataclass(frozen=True)
class PackedMemory:
    """The core may use `bytes` from the base, of which the first `image_bytes` are the image."""

    image_bytes: int
    bytes: int


@dataclass(frozen=True)
class Packed(Shown):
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
    agreement: float | None
    divergence: float | None
    checked_on: str
    drift: str | None
    symbols: Path
    memory: PackedMemory | None = None
    cosine: float | None = None


@takes_choices()
def pack(
    model: ModelLike,
    core: PathLike,
    output: PathLike,
    *,
    vectors: PathLike | None = None,
    **choices: Unpack[PackChoices],
) -> Packed:
    """Quantize a model into an image that a host can give to `core`, or say why it does not fit.

    A general core takes any model within its sizes, and another core those of its own shape and options.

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
    subject = Subject.to_build(model, core=core, **choices)
    if opened.manifest.general and not subject.is_small:  # Its refusal should not wait for the quantizing.
        require_buildable(subject.design(outlined=True))
    design = subject.design()
    check = subject.check()
    image = image_contents(design)
    if vectors is not None:
        runs = samples(design, short_inputs(subject.model, CANDIDATES, LONGEST))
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
        memory=PackedMemory(window.image_bytes, window.bytes) if (window := design.window) else None,
    )


def _require_not_part_of(core: Core, path: Path) -> None:
    own = (image_path(core.manifest.top), vectors_path(core.manifest.top))
    if path.resolve() in [(core.folder / file).resolve() for file in own]:
        raise InputError(f"{path} belongs to the core's own model. Choose another name.")
