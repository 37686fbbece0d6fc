"""`core.json`: a core's choices, its check against float, and its files, as plain data."""

import hashlib
import io
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from utgen.choices import Draft, Encoder, Reset, WeightBits, Weights
from utgen.integration.image import image_path
from utgen.store.integrity import line_blocks
from utgen_hdl.compiler.capacity import Sizes
from utgen_hdl.compiler.design import Design
from utgen_hdl.export.verilog import RamModule
from utgen_hdl.isa.header import VERSION

FORMAT = 3
MANIFEST = "core.json"
IDENTIFIER = r"^[A-Za-z][A-Za-z0-9_]*$"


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
        digest = hashlib.sha256()
        count = 0
        lengths = set[int]()
        for words in filter(None, map(bytes.split, line_blocks(io.BytesIO(text)))):
            if count:
                digest.update(b"\n")
            digest.update(b"\n".join(words))
            count += len(words)
            lengths.update(map(len, words))
        return cls(words=count, digits=min(lengths, default=0), sha256=digest.hexdigest())


class ExternalMemory(BaseModel):
    """A host copies the file `image` to the base. The core may use `bytes` from there."""

    image: RelativePath
    image_bytes: int
    bytes: int
    bus_bits: int  # of one port
    ports: int = 1

    @classmethod
    def of(cls, design: Design, top: str) -> Self | None:
        if (window := design.window) is None:
            return None
        return cls(
            image=image_path(top),
            image_bytes=window.image_bytes,
            bytes=window.bytes,
            bus_bits=window.port.bus_bits,
            ports=window.port.ports,
        )


class General(BaseModel):
    """The sizes of a general core, besides its context, and the version of its instruction set."""

    max_width: int
    max_instructions: int
    version: int

    @classmethod
    def of(cls, design: Design) -> Self | None:
        if (capacity := design.capacity) is None:
            return None
        return cls(max_width=capacity.width, max_instructions=capacity.instructions, version=VERSION)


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
        return cls(
            module=ram.name,
            words=form.depth,
            bits=form.width,
            ports=form.macro_ports,
            write_enables=form.enables,
            instances=ram.instances,
        )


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
    draft: Draft = "auto"
    guesses: int = 0  # that may be in the slots at once; 0, if it does not draft
    memory: ExternalMemory | None = Field(None, exclude_if=lambda memory: memory is None)
    general: General | None = Field(None, exclude_if=lambda general: general is None)
    macros: list[Macro] | None = Field(None, exclude_if=lambda macros: macros is None)  # of an ASIC
    # The check against float, if the core has had one.
    agreement: float | None = None
    divergence: float | None = None
    cosine: float | None = Field(None, exclude_if=lambda cosine: cosine is None)  # of an embedder
    checked_on: str | None = None
    drift: str | None = None
    context: int | None = Field(None, ge=1)  # If one was chosen. A general core's is the most for any model.
    commit: str | None = None  # Of a model that came from the hub.
    cycles_per_token: float = Field(gt=0)  # On the model's sample inputs, from request to reply.
    # The same, with the prompt's work set apart.
    cycles_to_first_token: int | None = None
    cycles_per_generated_token: int | None = None
    sources: list[RelativePath] = Field(min_length=1)
    images: dict[RelativePath, Image] = {}
    waivers: RelativePath
    model: RelativePath
    integer_model: RelativePath
    integer_model_sha256: str
    files: dict[RelativePath, str] = {}  # The digest of every other file.

    @property
    def sizes(self) -> Sizes | None:
        general = self.general
        return Sizes(self.context or 0, general.max_width, general.max_instructions) if general else None
