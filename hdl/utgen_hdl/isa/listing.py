"""The disassembler, and the listing that lies in every core."""

from collections.abc import Iterator, Sequence

from utgen_golden.ir.fused import Feed
from utgen_hdl.isa.addresses import Address, Framing, Port, Term
from utgen_hdl.isa.encoding import Encoding
from utgen_hdl.isa.instructions import (
    Action,
    Condition,
    Control,
    Instruction,
    Packing,
    Scaling,
    Watch,
    Width,
    Work,
)

_KEY = """\
; Each instruction has its address, the idle cycles before it, and what it does. Work has its heads x rows x
; columns, the vector stage's steps, and its addresses, as base + counter * stride / strides within.
; In a waveform, the engine's trace_instruction gives the address of the result in trace_values.
"""


def listing(instructions: Sequence[Instruction]) -> str:
    """What it says of each instruction is decoded from that instruction's word. Only the labels are not."""
    encoding, lines = Encoding(instructions), [_KEY]
    for address, (word, written) in enumerate(zip(encoding.words, instructions, strict=True)):
        first, *more = disassemble(instruction := encoding.decode(word))
        labels = written.note.labels if isinstance(written, Work) else ()
        comment = " to ".join(dict.fromkeys([*labels[:1], *labels[-1:]]))
        line = f"{address:4} {instruction.pause or '':>3}  {first:72} {f'; {comment}' if comment else ''}"
        lines += [line.rstrip(), *(f"{'':14}{each}" for each in more)]
    fields = ", ".join(f"{name} {field.width}" for name, field in encoding.layout)
    digits = (encoding.layout.size + 3) // 4
    lines += ["", f"; The words, of {encoding.layout.size} bits. Their fields, from the lowest: {fields}"]
    lines += [f"{address:4}  {word:0{digits}x}" for address, word in enumerate(encoding.words)]
    return "\n".join([*lines, ""])


def disassemble(instruction: Instruction) -> list[str]:
    """A line for what it does, and for work another for its addresses."""
    if isinstance(instruction, Control):
        return [_control(instruction)]
    keys = instruction.keys.name.lower()
    shape = f"{instruction.heads}x{instruction.rows or keys}"
    shape += f"x{instruction.columns or keys}" if instruction.feed.is_product else ""
    addresses = (
        f"{port}[{_address(instruction.addresses[port])}]" for port in Port if port in instruction.addresses
    )
    return [
        f"{instruction.feed.name.lower():8}{shape:14} {' '.join(_steps(instruction))}".rstrip(),
        " ".join(addresses),
    ]


def _control(control: Control) -> str:
    action = [] if control.action is Action.NONE else [control.action.name.lower()]
    test = f"{'' if control.expected else 'not '}{control.condition.name.lower()}"
    test += f" (of {control.last_layer + 1})" if control.condition is Condition.MORE_LAYERS else ""
    if control.action in (Action.SELECT, Action.NARROW):
        kept = f"{'not ' if control.expected else ''}{control.condition.name.lower()}".replace(
            "always", "all"
        )
        return f"{action[0]} {kept}" + f"; go to {control.target} if none" * (control.target is not None)
    if control.condition is Condition.ALWAYS:
        branch = [f"go to {control.target}"] * control.expected
    else:
        branch = [f"wait while {test}" if control.target is None else f"go to {control.target} if {test}"]
    return "; ".join(action + branch)


def _steps(work: Work) -> Iterator[str]:
    steps = {
        f"tap{work.tap:+}": work.tap,
        "swapped": work.swapped,
        "spilled": work.spilled,
        "shared": work.shares,
        "together": work.together,
        work.scalar.name.lower(): work.scalar,
        "*scale" if work.scaling is Scaling.TABLE else f"*{work.scaling.name.lower()}": work.scaling,
        "+bias": Port.BIAS in work.addresses and not work.spilled,
        "+residual": Port.RESIDUAL in work.addresses and work.scaling is not Scaling.VECTOR,
        work.function.name.lower(): work.function,
        f"->{work.packing.name.lower()}": work.packing in (Packing.KEY, Packing.VALUE),
        "->operand": work.width is Width.OPERAND and work.feed is Feed.VECTOR and not work.function,
        **{f"!{str(each.name).lower()}": True for each in Watch if each in work.watch},
        f"!window_{work.region.name.lower() if work.region else ''}": work.region is not None,
    }
    return (name for name, present in steps.items() if present)


def _address(address: Address) -> str:
    walk = f" /{','.join(map(str, address.walk))}" if address.walk else ""
    check = {Framing.ENDS: " check", Framing.EACH_WORD: " check each"}.get(address.framing, "")
    return "".join([str(address.base), *map(_term, address.terms), walk, check])


def _term(term: Term) -> str:
    count = f"({term.counter}{term.tap:+})" if term.tap else str(term.counter)
    return (
        f"{'-' if term.stride < 0 else '+'}{count}{f'%{term.ring}' if term.ring else ''}*{abs(term.stride)}"
    )
