"""Reading a core folder: `core.json`, and the files that it lists."""

import hashlib
import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from utgen.choices import Encoder, Reset, WeightBits, Weights
from utgen.integration.image import image_path
from utgen.store import format1, program_file
from utgen.store.integrity import changes, line_blocks
from utgen_golden.formats import integer_file
from utgen_golden.formats.model_folder import WEIGHTS_FILE, read_model
from utgen_golden.formats.samples import CALIBRATION_FILES
from utgen_golden.integer.model import IntegerModel
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import CheckFailed, InputError
from utgen_golden.support.output import RECORD, PathLike, finish_interrupted_write, read_record
from utgen_hdl.compiler.design import Design
from utgen_hdl.export.verilog import RamModule
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.memory_port import MemoryPort
from utgen_tb.core.checking import MODEL_FILE
from utgen_tb.dram.model import IMAGE_FILE

FORMAT = 3
MANIFEST = "core.json"
IDENTIFIER = r"^[A-Za-z][A-Za-z0-9_]*$"

_CURE = "Restore it, or run `utgen generate` again."


class DamagedCore(InputError):
    """The folder is a core, but one of its files is missing or is not whole."""


class DamagedRtl(DamagedCore, CheckFailed):
    """That file is one that the tools read. Whichever command meets it, the core has failed a check."""


def _inside(path: str) -> str:
    if ".." in PurePosixPath(path).parts:
        raise ValueError("the path leaves the core's folder")
    return path


# These names go into tools' command lines and scripts as they are.
RelativePath = Annotated[str, Field(pattern=r"^(\w[\w.-]*/)*\w[\w.-]*$"), AfterValidator(_inside)]


class Image(BaseModel):
    """A memory image's size and digest, neither of which depends on its line ends."""

    words: int
    digits: int
    sha256: str

    @classmethod
    def of(cls, text: bytes) -> Self:
        digest, count, lengths = hashlib.sha256(), 0, set[int]()
        for words in filter(None, map(bytes.split, line_blocks(io.BytesIO(text)))):
            digest.update(b"\n" * (count > 0) + b"\n".join(words))
            count += len(words)
            lengths.update(map(len, words))
        return cls(words=count, digits=min(lengths, default=0), sha256=digest.hexdigest())


class ExternalMemory(BaseModel):
    """A host copies the file `image` to the base. The core may use `bytes` from there."""

    image: RelativePath
    image_bytes: int
    bytes: int
    bus_bits: int

    @classmethod
    def of(cls, design: Design, top: str) -> Self | None:
        if (window := design.window) is None:
            return None
        sizes = {"image_bytes": window.image_bytes, "bytes": window.bytes, "bus_bits": window.port.bus_bits}
        return cls(image=image_path(top), **sizes)


class Macro(BaseModel):
    """A RAM that an ASIC needs, once for each of the `instances`."""

    module: str
    words: int
    bits: int
    ports: int
    write_enables: int
    instances: list[str]

    @classmethod
    def of(cls, ram: RamModule) -> Self:
        form = ram.form
        shape = {"words": form.depth, "bits": form.width, "ports": form.macro_ports}
        return cls(module=ram.name, write_enables=form.enables, instances=ram.instances, **shape)


class Manifest(BaseModel):
    """`core.json`. Keys that this release does not know are kept."""

    model_config = ConfigDict(extra="allow", frozen=True)

    format: int = FORMAT
    top: str = Field(pattern=IDENTIFIER)
    lanes: int = Field(ge=1)
    rows: int = Field(ge=1)
    encoder: Encoder
    encoder_scale: float | None  # With the encoder on the host: what a 1 in a request stands for.
    weights: Weights
    reset: Reset = "high"
    numbers: Literal["static", "dynamic"] = "static"
    weight_bits: WeightBits = 8
    slots: int = Field(1, ge=1)
    memory: ExternalMemory | None = Field(None, exclude_if=lambda memory: memory is None)
    macros: list[Macro] | None = Field(
        None, exclude_if=lambda macros: macros is None
    )  # Only an ASIC has any.
    # The check against float, which a core of format 1 has not had.
    agreement: float | None = None
    divergence: float | None = None
    checked_on: str | None = None
    drift: str | None = None
    context: int | None = Field(None, ge=1)  # If one was chosen in place of the model's own.
    commit: str | None = None  # Of a model that came from the hub.
    cycles_per_token: float = Field(gt=0)  # On the model's sample inputs, from request to reply.
    # The same, with the prompt's work set apart. Earlier releases wrote neither.
    cycles_to_first_token: int | None = None
    cycles_per_generated_token: int | None = None
    sources: list[RelativePath] = Field(min_length=1)
    images: dict[RelativePath, Image] = {}
    waivers: RelativePath
    model: RelativePath
    integer_model: RelativePath
    integer_model_sha256: str
    files: dict[RelativePath, str] = {}  # The digest of every other file. Format 1 has none.


@dataclass(frozen=True)
class Core:
    """A core as it lies on disk."""

    folder: Path
    manifest: Manifest

    def read(self, path: str) -> bytes:
        try:
            return (self.folder / path).read_bytes()
        except FileNotFoundError:
            of_rtl = path in (*self.manifest.sources, *self.manifest.images, self.manifest.waivers)
            raise (DamagedRtl if of_rtl else DamagedCore)(
                f"{self.folder / path} is missing. {_CURE}"
            ) from None

    def rtl(self) -> dict[str, bytes]:
        """The Verilog and the memory images, by the names under which they find each other."""
        files = {}
        for path in self.manifest.sources:
            files[PurePosixPath(path).name] = text = self.read(path)
            if b"endmodule" not in text:
                raise DamagedRtl(f"{self.folder / path} is cut short: it has no `endmodule`. {_CURE}")
        for path, expected in self.manifest.images.items():
            files[PurePosixPath(path).name] = text = self.read(path)
            found = Image.of(text)
            if (found.words, found.digits) != (expected.words, expected.digits):
                raise DamagedRtl(
                    f"{self.folder / path} does not fit its memory: it has {found.words} words, the shortest "
                    f"of {found.digits} digits, and needs {expected.words} of {expected.digits}. {_CURE}"
                )
        return files

    def bench_files(self) -> dict[str, bytes | Path]:
        """For `check_core`. What may be large goes by its path."""
        if self.manifest.memory is None:
            return {**self.rtl()}
        large = {IMAGE_FILE: self.external_image(), MODEL_FILE: self.folder / self.manifest.integer_model}
        return {**self.rtl(), **large}

    def external_image(self) -> Path:
        """The file that external memory begins with. It may be too large to read in one piece."""
        path = image_path(self.manifest.top)
        for change in changes(self.folder, {path: self.digests.get(path, "")}).values():
            raise DamagedRtl(f"{change} {_CURE}")
        return self.folder / path

    def port(self) -> MemoryPort | None:
        window = self.design().window if self.manifest.memory else None
        return window.port if window else None

    def model(self) -> Model:
        folder = self.folder / self.manifest.model
        try:
            model = read_model(folder)
        except InputError as error:
            raise DamagedCore(f"{error}. {_CURE}") from None
        if model.options != self.integer_model().options:
            raise DamagedCore(
                f"The options in {folder} are not those that the core was built with. Restore them, or make "
                f"a core that has them with `utgen generate {folder} -o CORE`."
            )
        if changed := self._changed_model_files():
            raise DamagedCore(
                f"{changed[0]} The core was built from another model. Restore the file, or make a core from "
                f"the model as it is now with `utgen generate {folder} -o CORE`."
            )
        return model

    @cached_property
    def digests(self) -> dict[str, str]:
        """Of the files as they were generated; none if nothing has kept them."""
        if self.manifest.files or not (self.folder / RECORD).is_file():
            return self.manifest.files
        try:
            return {path: each for path, each in read_record(self.folder)[1].items() if path != MANIFEST}
        except InputError:
            return {}

    def _changed_model_files(self) -> list[str]:
        """The options are compared by their meaning, and the integer model has a digest of its own."""
        paths = [f"{self.manifest.model}/{name}" for name in (WEIGHTS_FILE, *CALIBRATION_FILES)]
        present = [path for path in paths if path in self.digests or (self.folder / path).exists()]
        expected = {path: self.digests.get(path, "") for path in present if self.digests}
        return list(changes(self.folder, expected).values())

    def integer_model(self) -> IntegerModel:
        return self._integer_model

    @cached_property
    def _integer_model(self) -> IntegerModel:
        read = format1.integer_model if self.manifest.format == 1 else integer_file.from_bytes
        try:
            return read(self._integer_bytes())
        except (KeyError, TypeError):  # The digest was right, so the file is whole.
            raise self._unreadable(self.manifest.integer_model) from None

    def _integer_bytes(self) -> bytes:
        data = self.read(self.manifest.integer_model)
        if hashlib.sha256(data).hexdigest() != self.manifest.integer_model_sha256:
            raise DamagedCore(f"{self.folder / self.manifest.integer_model} has been changed. {_CURE}")
        return data

    def design(self) -> Design:
        """As it was built. It describes the Verilog that lies here, and no other may be written from it."""
        manifest, model = self.manifest, self.integer_model()
        lanes, rows, on_host = manifest.lanes, manifest.rows, manifest.encoder == "host"
        geometry = Geometry(rows, lanes // rows)
        if geometry in Geometry.choices(lanes):
            if manifest.format == 1:
                executable = format1.executable(self._integer_bytes(), geometry, on_host)
                return Design(model, geometry, on_host, executable)
            design = self._stored_design(model)
            built = ExternalMemory.of(design, manifest.top), model.formats.weight_bits, design.slots.count
            if built != (manifest.memory, manifest.weight_bits, manifest.slots):
                raise DamagedCore(
                    f"{self.folder / MANIFEST} has other memory, weight_bits or slots than the core. {_CURE}"
                )
            if (design.geometry, design.host_encoder) == (geometry, on_host):
                return design
        raise DamagedCore(
            f"{self.folder / MANIFEST} has {lanes} lanes in {rows} rows and the encoder on the "
            f"{manifest.encoder}, and the core was not built so. {_CURE}"
        )

    def _stored_design(self, model: IntegerModel) -> Design:
        path = program_file.PROGRAM_FILE
        for change in changes(self.folder, {path: self.digests.get(path, "")}).values():
            raise DamagedCore(f"{change} {_CURE}")
        try:
            return program_file.from_bytes(self.read(path), model)
        except ValidationError:
            raise self._unreadable(path) from None

    def _unreadable(self, path: str) -> InputError:
        return InputError(
            f"{self.folder / path} is not of the format that {MANIFEST} gives, {self.manifest.format}, as "
            f"this utgen knows it. If a later release wrote it, upgrade utgen."
        )

    def changed_images(self) -> list[Path]:
        images = self.manifest.images
        return [self.folder / path for path, image in images.items() if Image.of(self.read(path)) != image]


def is_core(path: PathLike) -> bool:
    finish_interrupted_write(path)
    return Path(path, MANIFEST).is_file()


def read_core(path: PathLike) -> Core:
    finish_interrupted_write(path)
    folder = Path(path)
    file = folder / MANIFEST
    if not file.is_file():
        cause = f"has no {MANIFEST}" if folder.is_dir() else "is not a folder"
        raise InputError(f"{folder} {cause}. Give a core's folder, as `utgen generate MODEL -o CORE` writes.")
    text = file.read_bytes().removeprefix(b"\xef\xbb\xbf")
    try:
        version = _Versioned.model_validate_json(text).format
        if not 1 <= version <= FORMAT:
            raise InputError(
                f"{file} has format {version}, and this utgen reads 1 to {FORMAT}. Upgrade utgen."
            )
        return Core(folder, Manifest.model_validate_json(text))
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"{part}: " for part in fault["loc"][:1])
        raise InputError(f"{file} is damaged: {place}{fault['msg']}. {_CURE}") from None


class _Versioned(BaseModel):
    format: int
