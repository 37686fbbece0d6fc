"""Reading a core folder: `core.json`, and the files that it lists."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, ValidationError

from utgen.integration.image import image_contents, image_path
from utgen.store import migration, program_file
from utgen.store.integrity import changes
from utgen.store.manifest import FORMAT, MANIFEST, ExternalMemory, Image, Manifest
from utgen_golden.formats import integer_file
from utgen_golden.formats.model_folder import WEIGHTS_FILE, read_model
from utgen_golden.formats.samples import CALIBRATION_FILES
from utgen_golden.integer.model import IntegerModel
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import CheckFailed, InputError
from utgen_golden.support.large import Contents, map_file, pieces, read_or_map, sha256
from utgen_golden.support.output import PathLike, finish_interrupted_write
from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.memory_port import MemoryPort
from utgen_tb.core.checking import MODEL_FILE
from utgen_tb.dram.model import IMAGE_FILE

_CURE = "Restore it, or run `utgen generate` again."
_NOT_OF_ITS_FORMAT = (KeyError, TypeError, ValidationError)  # from a file whose digest is right


class DamagedCore(InputError):
    """The folder is a core, but one of its files is missing or is not whole."""


class DamagedRtl(DamagedCore, CheckFailed):
    """That file is one that the tools read. Whichever command meets it, the core has failed a check."""


@dataclass(frozen=True)
class Core:
    """A core as it lies on disk."""

    folder: Path
    manifest: Manifest

    def read(self, path: str) -> bytes:
        return bytes(self.contents(path))

    def contents(self, path: str) -> Contents:
        """A large file is not read into memory."""
        try:
            return read_or_map(self.folder / path)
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
        large = {IMAGE_FILE: self.external_image()}
        if self.is_current:  # A bench reads no other format.
            large[MODEL_FILE] = self.folder / self.manifest.integer_model
        return {**self.rtl(), **large}

    def external_image(self) -> Path:
        """The file that external memory begins with. It may be too large to read in one piece."""
        path = image_path(self.manifest.top)
        for change in changes(self.folder, {path: self.manifest.files.get(path, "")}).values():
            raise DamagedRtl(f"{change} {_CURE}")
        return self.folder / path

    def image_for(self, design: Design) -> Contents:
        """What external memory is to hold for this core to run `design`. It is read only as it is used."""
        if design.model is not self.integer_model():
            return image_contents(design)
        with self.external_image().open("rb") as file:
            return map_file(file)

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

    @property
    def is_current(self) -> bool:
        """Whether it is of the format that `generate` writes."""
        return self.manifest.format == FORMAT

    @property
    def records_its_model(self) -> bool:
        """Whether a digest shows that the float model is still the one that the core was built from."""
        return f"{self.manifest.model}/{WEIGHTS_FILE}" in self.manifest.files

    def _changed_model_files(self) -> list[str]:
        """The options are compared by their meaning, and the integer model has a digest of its own."""
        if not self.records_its_model:
            return []
        digests = self.manifest.files
        paths = [f"{self.manifest.model}/{name}" for name in (WEIGHTS_FILE, *CALIBRATION_FILES)]
        present = [path for path in paths if path in digests or (self.folder / path).exists()]
        return list(changes(self.folder, {path: digests.get(path, "") for path in present}).values())

    def integer_model(self) -> IntegerModel:
        return self._integer_model

    @cached_property
    def _integer_model(self) -> IntegerModel:
        data = self._read_unchanged(self.manifest.integer_model)
        try:
            return integer_file.from_schema(*migration.load_integers(self.manifest, data))
        except _NOT_OF_ITS_FORMAT:
            raise self._unreadable(self.manifest.integer_model) from None

    def _read_unchanged(self, path: str) -> Contents:
        if path == self.manifest.integer_model:
            data = self.contents(path)
            if sha256(pieces(data)) != self.manifest.integer_model_sha256:
                raise DamagedCore(f"{self.folder / path} has been changed. {_CURE}")
            return data
        for change in changes(self.folder, {path: self.manifest.files.get(path, "")}).values():
            raise DamagedCore(f"{change} {_CURE}")
        return self.read(path)

    def design(self) -> Design:
        """As it was built. It describes the Verilog that lies here, and no other may be written from it."""
        return self._design

    @cached_property
    def _design(self) -> Design:
        manifest = self.manifest
        model = self.integer_model()
        geometry = Geometry(manifest.rows, manifest.lanes // manifest.rows)
        if geometry not in Geometry.choices(manifest.lanes):
            raise self._not_built_so()
        try:
            program = migration.load_program(manifest, self._read_unchanged)
        except _NOT_OF_ITS_FORMAT:
            raise self._unreadable(program_file.PROGRAM_FILE) from None
        design = program_file.from_schema(program, model)
        built = ExternalMemory.of(design, manifest.top), model.formats.weight_bits, design.slots.count
        if built != (manifest.memory, manifest.weight_bits, manifest.slots):
            raise DamagedCore(
                f"{self.folder / MANIFEST} has other memory, weight_bits or slots than the core. {_CURE}"
            )
        if design.geometry != geometry or design.host_encoder != (manifest.encoder == "host"):
            raise self._not_built_so()
        return design

    def _not_built_so(self) -> DamagedCore:
        manifest = self.manifest
        return DamagedCore(
            f"{self.folder / MANIFEST} has {manifest.lanes} lanes in {manifest.rows} rows and the encoder on "
            f"the {manifest.encoder}, and the core was not built so. {_CURE}"
        )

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
        return Core(folder, migration.load_manifest(folder, text))
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"{part}: " for part in fault["loc"][:1])
        raise InputError(f"{file} is damaged: {place}{fault['msg']}. {_CURE}") from None


class _Versioned(BaseModel):
    format: int
