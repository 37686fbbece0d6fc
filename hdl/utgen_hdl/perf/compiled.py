"""What is costed."""

from collections.abc import Hashable, Sequence
from typing import Protocol

from utgen_golden.integer.model import IntegerModel
from utgen_hdl.config import Config
from utgen_hdl.isa.instructions import Instruction
from utgen_hdl.isa.timing import Overheads


class Compiled(Hashable, Protocol):
    """A core, with the notes on its instructions and the overheads that it was built with."""

    @property
    def model(self) -> IntegerModel: ...
    @property
    def config(self) -> Config: ...
    @property
    def instructions(self) -> Sequence[Instruction]: ...
    @property
    def overheads(self) -> Overheads: ...
