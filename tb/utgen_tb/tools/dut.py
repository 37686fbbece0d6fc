"""The type of the design under test."""

from typing import Protocol

from cocotb.handle import LogicObject


class Dut(Protocol):
    """A top module as cocotb gives it. Each attribute is one of its ports, of one bit or several."""

    def __getattr__(self, name: str) -> LogicObject: ...
