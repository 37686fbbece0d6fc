"""Instructions as words of 128 bits, and back. The format is the same for every core.

A program begins with the terms of its addressing modes. Then a control instruction is one word, and work is
one word and its addresses, each followed by its strides if it has any. A port's or a counter's code is its
place in its enum.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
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
    Kind,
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


KIND = Format({"kind": Kind})
CONTROL = Format(
    {
        "kind": Kind,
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
        "kind": Kind,
        "delay": 7,
        "rest": 7,
        "together": 1,
        "last_head": 13,
        "keeps_mean": 1,
        "rows": 28,
        "columns": 19,
        "in_turn": 1,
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
        "stores": 1,
    }
)
ADDRESS = Format(
    {
        "kind": Kind,
        "port": 4,
        "base": signed(48),
        "mode": 16,
        "serves_all": 1,
        "framing": Framing,
        "variant": 8,
    }
)
STRIDES = Format({"kind": Kind, "port": 4, "head": 40, "group": 40, "word": 40})
TERM = Format({"kind": Kind, "last": 1, "counter": 4, "stride": signed(48), "ring": 16, "tap": signed(11)})

PORTS = tuple(Port)
COUNTERS = tuple(Counter)

Mode = tuple[Term, ...]
"""What an address adds to its base."""

_WORK_FIELDS = set(WORK.members)
_NOTHING = Term(Counter.SLOT, 0)  # stands in for the terms of mode 0


def fields(instruction: Instruction) -> dict[str, int]:
    """Of its first word."""
    if isinstance(instruction, Control):
        return {
            "kind": Kind.CONTROL,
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
        "kind": Kind.WORK,
        "last_head": instruction.heads - 1,
        "published": instruction.region is not None,
        "region": 0 if instruction.region is None else instruction.region.value,
        "stores": instruction.store_port is not None,
    }


def modes_of(instructions: Iterable[Instruction]) -> list[Mode]:
    """By their numbers. Mode 0 adds nothing."""
    work = (instruction for instruction in instructions if isinstance(instruction, Work))
    return list(dict.fromkeys([(), *(address.terms for each in work for address in each.addresses.values())]))


def encode_mode(mode: Mode) -> Iterator[int]:
    terms = mode or (_NOTHING,)
    for count, term in enumerate(terms, start=1):
        codes = {"kind": Kind.TERM, "last": count == len(terms), "counter": COUNTERS.index(term.counter)}
        yield TERM.pack(term._asdict() | codes)


def encode(instruction: Instruction, modes: Sequence[Mode]) -> Iterator[int]:
    if isinstance(instruction, Control):
        yield CONTROL.pack(fields(instruction))
        return
    yield WORK.pack(fields(instruction))
    for port, address in instruction.addresses.items():
        yield ADDRESS.pack(
            {
                "kind": Kind.ADDRESS,
                "port": PORTS.index(port),
                "base": address.base,
                "mode": modes.index(address.terms),
                "serves_all": instruction.serves_all(port),
                "framing": address.framing,
                "variant": address.variant,
            }
        )
        if address.strides is not None:
            yield STRIDES.pack({"kind": Kind.STRIDES, "port": PORTS.index(port), **address.strides._asdict()})


def assemble(instructions: Sequence[Instruction]) -> tuple[int, ...]:
    modes = modes_of(instructions)
    return (
        *(word for mode in modes for word in encode_mode(mode)),
        *(word for instruction in instructions for word in encode(instruction, modes)),
    )


def decode(words: Iterable[int]) -> tuple[Instruction, ...]:
    modes: list[Mode] = [()]
    instructions: list[Instruction] = []
    addresses: dict[Port, Address] = {}  # of the latest work
    for word in words:
        match Kind(KIND.unpack(word)["kind"]):
            case Kind.TERM:
                field = TERM.unpack(word)
                term = Term(COUNTERS[field["counter"]], field["stride"], field["ring"], field["tap"])
                modes[-1] += () if term == _NOTHING else (term,)
                modes += [()] if field["last"] else []
            case Kind.CONTROL:
                instructions.append(_control(word))
            case Kind.WORK:
                instructions.append(work := _work(word))
                addresses = work.addresses
            case Kind.ADDRESS:
                field = ADDRESS.unpack(word)
                addresses[PORTS[field["port"]]] = Address(
                    field["base"], modes[field["mode"]], None, Framing(field["framing"]), field["variant"]
                )
            case Kind.STRIDES:
                field = STRIDES.unpack(word)
                port, strides = PORTS[field["port"]], Strides(field["head"], field["group"], field["word"])
                addresses[port] = replace(addresses[port], strides=strides)
    return tuple(instructions)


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


def _work(word: int) -> Work:
    field = WORK.unpack(word)
    return Work(
        heads=field["last_head"] + 1,
        rows=field["rows"],
        columns=field["columns"],
        keys=Keys(field["keys"]),
        feed=Feed(field["feed"]),
        shares=bool(field["shares"]),
        in_turn=bool(field["in_turn"]),
        tap=field["tap"],
        swapped=bool(field["swapped"]),
        spilled=bool(field["spilled"]),
        scalar=Scalar(field["scalar"]),
        keeps_mean=bool(field["keeps_mean"]),
        scaling=Scaling(field["scaling"]),
        function=Function(field["function"]),
        width=Width(field["width"]),
        counted=bool(field["counted"]),
        packing=Packing(field["packing"]),
        watch=Watch(field["watch"]),
        region=Region(field["region"]) if field["published"] else None,
        delay=field["delay"],
        rest=field["rest"],
        together=bool(field["together"]),
    )
