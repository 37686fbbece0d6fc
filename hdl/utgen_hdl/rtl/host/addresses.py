"""From a register's description to the logic that decodes and reads it. Addresses count words."""

from collections.abc import Mapping
from functools import reduce
from operator import or_

from amaranth import Cat, Module, Mux, Signal, Value

from utgen_hdl.rtl.host.axi_lite import ReadAccess
from utgen_hdl.rtl.host.registers import Register

Contents = dict[Register, Value]


def index_bits(register: Register) -> int:
    return (register.words - 1).bit_length()


def in_block(address: Signal, register: Register) -> Value:
    """Whether `address` is in the power of two of words that holds the register."""
    bits = index_bits(register)
    return address[bits:] == register.offset >> 2 + bits


def covers(address: Signal, register: Register) -> Value:
    bits = index_bits(register)
    inside = in_block(address, register)
    return inside if register.words == 1 << bits else inside & (address[:bits] < register.words)


def decode(m: Module, access: str, address: Signal, register: Register) -> Signal:
    """`covers`, a cycle later."""
    chosen = Signal(name=f"{access}s_{register.name}", reset_less=True)
    m.d.sync += chosen.eq(covers(address, register))
    return chosen


def word(register: Register, **values: Value) -> Value:
    return reduce(or_, (values[field.name] << field.low for field in register.fields))


def answer(m: Module, read: ReadAccess, contents: Mapping[Register, Value]) -> None:
    chosen = {register: decode(m, "read", read.address, register) for register in contents}
    m.d.sync += [
        read.data.eq(reduce(or_, (Mux(chosen[register], value, 0) for register, value in contents.items()))),
        read.mapped.eq(Cat(chosen.values()).any()),
    ]
