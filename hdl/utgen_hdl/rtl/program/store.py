"""What the units that follow a program ask of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Protocol

from amaranth import Cat, Module, Value
from amaranth.lib import data

from utgen_hdl.isa.geometry import Geometry


class ReadPort(Protocol):
    """The fields of the instruction at an address, a cycle later. Each is built when first asked for."""

    def __getitem__(self, field: str) -> Value: ...


class ProgramStore(ABC):
    """Has the fields of each instruction's first word by name, and those of an address after its port's name.

    `is_work`, `{port}_used`, `{port}_strided` and `{port}_in_a_row` say which words an instruction has.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read_port(self, m: Module, name: str, address: Value, enable: Value | None = None) -> ReadPort:
        """Its fields stand while `enable` is low. Each field's own name goes in the braces of `name`."""

    @abstractmethod
    def has(self, field: str) -> bool:
        """If not, it is always 0, and the logic behind it is never built."""

    @abstractmethod
    def uses(self, field: str, *values: int) -> bool: ...

    @abstractmethod
    def greatest(self, field: str) -> int: ...

    @abstractmethod
    def most_groups(self, geometry: Geometry, keys: int) -> int:
        """Of any instruction, over all its heads."""

    @property
    def heads(self) -> int:
        """The most that any instruction has."""
        return self.greatest("last_head") + 1

    @property
    def layers(self) -> int:
        """Of the longest loop."""
        return self.greatest("last_layer") + 1


def as_record(fields: Mapping[str, Value]) -> data.View:
    layout = data.StructLayout({name: field.shape() for name, field in fields.items()})
    return data.View(layout, Cat(*fields.values()))
