"""Instructions as words of 128 bits, and back. The format is the same for every core.

A control instruction is one word. Work is one word and then its addresses, each of which is followed by its
strides, if it has any, and by its terms. A port's or a counter's code is its place in its enum.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from amaranth import Shape, signed
from amaranth.lib import data

from utgen_golden.support.errors import InputError
from utgen_hdl.isa.addresses import Address, Counter, Port, Strides, Term
from utgen_hdl.isa.codes import (
    Action,
    Condition,
    Feed,
    Framing,
    Function,
    Keys,
    Packing,
    Region,
    Scalar,
    Scaling,
    Watch,
    Width,
)
from utgen_hdl.isa.instructions import Control, Instruction, Work

WORD_BITS = 128


class Format(data.StructLayout):
    """One kind of word. `const` and `from_bits` would cut values short, and are slow for whole programs."""

    def pack(self, values: Mapping[str, int]) -> int:
        word = 0
        for name, (offset, allowed) in self._places.items():
            if (value := int(values[name])) not in allowed:
                raise InputError(
                    f"an instruction's {name} would be {value}, and its field holds {allowed[0]} to "
                    f"{allowed[-1]}; give a smaller model"
                )
            word |= value % len(allowed) << offset
        return word

    def unpack(self, word: int) -> dict[str, int]:
        return {
            name: allowed[((word >> offset) - allowed.start) % len(allowed)]
            for name, (offset, allowed) in self._places.items()
        }

    @cached_property
    def _places(self) -> dict[str, tuple[int, range]]:
        """Each field's offset, and the values that it can hold."""
        places = {}
        for name, field in self:
            least = -(1 << field.width - 1) if Shape.cast(field.shape).signed else 0
            places[str(name)] = field.offset, range(least, least + (1 << field.width))
        return places


CONTROL = Format(
    {
        "is_work": 1,
        "delay": 7,
        "action": Action,
        "condition": Condition,
        "expected": 1,
        "waits": 1,
        "target": 20,
        "last_layer": 16,
    }
)
WORK = Format(
    {
        "is_work": 1,
        "delay": 7,
        "rest": 7,
        "together": 1,
        "last_head": 14,
        "rows": 29,
        "columns": 20,
        "keys": Keys,
        "feed": Feed,
        "shares": 1,
        "tap": signed(11),
        "swapped": 1,
        "spilled": 1,
        "scalar": Scalar,
        "scaling": Scaling,
        "function": Function,
        "width": Width,
        "counted": 1,
        "packing": Packing,
        "watch": Watch,
        "published": 1,
        "region": Region,
        "addresses": 4,
    }
)
ADDRESS = Format({"port": 4, "base": signed(48), "framing": Framing, "variant": 8, "strided": 1, "terms": 3})
STRIDES = Format({"head": 40, "group": 40, "word": 40})
TERM = Format({"counter": 4, "stride": signed(48), "ring": 16, "tap": signed(11)})

_WORK_FIELDS = set(WORK.members)
_PORTS = tuple(Port)
_COUNTERS = tuple(Counter)


def fields(instruction: Instruction) -> dict[str, int]:
    """Of its first word."""
    if isinstance(instruction, Control):
        return {
            "is_work": False,
            "delay": instruction.delay,
            "action": instruction.action,
            "condition": instruction.condition,
            "expected": instruction.expected,
            "waits": instruction.target is None,
            "target": instruction.target or 0,
            "last_layer": instruction.last_layer,
        }
    return {
        **{name: value for name, value in vars(instruction).items() if name in _WORK_FIELDS},
        "is_work": True,
        "last_head": instruction.heads - 1,
        "published": instruction.region is not None,
        "region": 0 if instruction.region is None else instruction.region.value,
        "addresses": len(instruction.addresses),
    }


def encode(instruction: Instruction) -> list[int]:
    if isinstance(instruction, Control):
        return [CONTROL.pack(fields(instruction))]
    words = [WORK.pack(fields(instruction))]
    for port, address in instruction.addresses.items():
        header = {
            "port": _PORTS.index(port),
            "base": address.base,
            "framing": address.framing,
            "variant": address.variant,
            "strided": address.strides is not None,
            "terms": len(address.terms),
        }
        words.append(ADDRESS.pack(header))
        if address.strides is not None:
            words.append(STRIDES.pack(address.strides._asdict()))
        for term in address.terms:
            words.append(TERM.pack(term._asdict() | {"counter": _COUNTERS.index(term.counter)}))
    return words


def assemble(instructions: Iterable[Instruction]) -> tuple[int, ...]:
    return tuple(word for instruction in instructions for word in encode(instruction))


def decode(words: Iterable[int]) -> tuple[Instruction, ...]:
    """Of one instruction or of many."""
    rest = iter(words)
    return tuple(_work(word, rest) if word & 1 else _control(word) for word in rest)


def _control(word: int) -> Control:
    field = CONTROL.unpack(word)
    return Control(
        action=Action(field["action"]),
        condition=Condition(field["condition"]),
        expected=bool(field["expected"]),
        target=None if field["waits"] else field["target"],
        last_layer=field["last_layer"],
        delay=field["delay"],
    )


def _work(word: int, following: Iterator[int]) -> Work:
    field = WORK.unpack(word)
    return Work(
        heads=field["last_head"] + 1,
        rows=field["rows"],
        columns=field["columns"],
        keys=Keys(field["keys"]),
        feed=Feed(field["feed"]),
        shares=bool(field["shares"]),
        tap=field["tap"],
        swapped=bool(field["swapped"]),
        spilled=bool(field["spilled"]),
        scalar=Scalar(field["scalar"]),
        scaling=Scaling(field["scaling"]),
        function=Function(field["function"]),
        width=Width(field["width"]),
        counted=bool(field["counted"]),
        packing=Packing(field["packing"]),
        watch=Watch(field["watch"]),
        region=Region(field["region"]) if field["published"] else None,
        addresses=dict(_address(following) for _ in range(field["addresses"])),
        delay=field["delay"],
        rest=field["rest"],
        together=bool(field["together"]),
    )


def _address(words: Iterator[int]) -> tuple[Port, Address]:
    field = ADDRESS.unpack(next(words))
    strides = Strides(**STRIDES.unpack(next(words))) if field["strided"] else None
    terms = tuple(_term(next(words)) for _ in range(field["terms"]))
    return _PORTS[field["port"]], Address(
        field["base"], terms, strides, Framing(field["framing"]), field["variant"]
    )


def _term(word: int) -> Term:
    field = TERM.unpack(word)
    return Term(_COUNTERS[field["counter"]], field["stride"], field["ring"], field["tap"])
