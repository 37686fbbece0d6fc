"""The disassembler, and the listing that lies in every core."""

from collections.abc import Iterable, Iterator, Sequence

from utgen_hdl.isa.addresses import Address, Port, Term
from utgen_hdl.isa.codes import Action, Condition, Feed, Framing, Packing, Scaling, Width
from utgen_hdl.isa.encoding import WORD_BITS, assemble, decode, encode, encode_mode, modes_of
from utgen_hdl.isa.instructions import Control, Instruction, Work

_KEY = """\
; Each instruction has its address, the idle cycles before it, and what it does. Work has its heads x rows x
; columns, the vector stage's steps, and its addresses, as base + counter * stride / strides within.
; In a waveform, the engine's trace_instruction gives the address of the result in trace_values.
"""


def listing(instructions: Sequence[Instruction]) -> str:
    """What it says of each instruction is decoded from that instruction's words. Only the labels are not."""
    modes = modes_of(instructions)
    code = [_KEY]
    dump = ["", f"; The words of each mode and each instruction, in hexadecimal. Each has {WORD_BITS} bits."]
    dump += [f"{f'm{number}':>4}  {_hexadecimal(encode_mode(mode))}" for number, mode in enumerate(modes)]
    decoded = decode(assemble(instructions))
    for address, (written, instruction) in enumerate(zip(instructions, decoded, strict=True)):
        first, *more = disassemble(instruction)
        code.append(f"{address:4} {instruction.pause or '':>3}  {first:72} {_comment(written)}".rstrip())
        code += [f"{'':14}{line}" for line in more]
        dump.append(f"{address:4}  {_hexadecimal(encode(written, modes))}")
    return "\n".join([*code, *dump, ""])


def _hexadecimal(words: Iterable[int]) -> str:
    return " ".join(f"{word:x}" for word in words)


def _comment(instruction: Instruction) -> str:
    if isinstance(instruction, Control) or not (labels := instruction.note.labels):
        return ""
    return f"; {labels[0]}" if labels[0] == labels[-1] else f"; {labels[0]} to {labels[-1]}"


def disassemble(instruction: Instruction) -> list[str]:
    """A line for what it does, and for work another for its addresses."""
    if isinstance(instruction, Control):
        return [_control(instruction)]
    keys = instruction.keys.name.lower()
    shape = f"{instruction.heads}x{instruction.rows or keys}"
    shape += (
        f"x{instruction.columns or keys}"
        if instruction.feed.is_product or instruction.reads_cache or instruction.columns > 1
        else ""
    )
    addresses = (
        f"{port}[{_address(instruction.addresses[port])}]" for port in Port if port in instruction.addresses
    )
    return [
        f"{instruction.feed.name.lower():7} {shape:14} {' '.join(_steps(instruction))}".rstrip(),
        " ".join(addresses),
    ]


def _control(control: Control) -> str:
    action, condition = control.action.name.lower(), control.condition.name.lower()
    if control.action in (Action.SELECT, Action.NARROW):
        kept = "all" if control.condition is Condition.ALWAYS else condition
        selection = f"{action} not {kept}" if control.expected else f"{action} {kept}"
        return selection if control.target is None else f"{selection}; go to {control.target} if none"
    parts = [] if control.action is Action.NONE else [action]
    if control.always_jumps:
        parts.append(f"go to {control.target}")
    elif control.condition is not Condition.ALWAYS:
        test = condition if control.expected else f"not {condition}"
        if control.condition is Condition.MORE_LAYERS:
            test += f" (of {control.last_layer + 1})"
        parts.append(f"wait while {test}" if control.target is None else f"go to {control.target} if {test}")
    return "; ".join(parts)


def _steps(work: Work) -> Iterator[str]:
    steps = {
        f"tap{work.tap:+}": work.tap,
        "swapped": work.swapped,
        "spilled": work.spilled,
        "shared": work.shares,
        "in_turn": work.in_turn,
        "together": work.together,
        work.scalar.name.lower(): work.scalar,
        "*scale" if work.scaling is Scaling.TABLE else f"*{work.scaling.name.lower()}": work.scaling,
        "+bias": Port.BIAS in work.addresses and not work.spilled,
        "+residual": Port.RESIDUAL in work.addresses and work.scaling is not Scaling.VECTOR,
        work.function.name.lower(): work.function,
        f"->{work.packing.name.lower()}": work.packing in (Packing.KEY, Packing.VALUE),
        "->operand": work.width is Width.OPERAND and work.feed is Feed.VECTOR and not work.function,
        **{f"!{str(watch.name).lower()}": True for watch in work.watch},
        "keeps_mean": work.keeps_mean,
        f"!window_{work.region.name.lower() if work.region else ''}": work.region is not None,
    }
    return (name for name, present in steps.items() if present)


def _address(address: Address) -> str:
    strides = f" /{','.join(map(str, address.strides))}" if address.strides else ""
    check = {Framing.ENDS: " check", Framing.EACH_WORD: " check each"}.get(address.framing, "")
    return "".join([str(address.base), *map(_term, address.terms), strides, check])


def _term(term: Term) -> str:
    count = f"({term.counter}{term.tap:+})" if term.tap else str(term.counter)
    return (
        f"{'-' if term.stride < 0 else '+'}{count}{f'%{term.ring}' if term.ring else ''}*{abs(term.stride)}"
    )
