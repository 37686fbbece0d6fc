"""Rewrites a module as Yosys wrote it, a cell at a time, into what a person would write.

Yosys numbers every intermediate net. Here each is folded into the expression that reads it, or else named
after the signal that it feeds, and a register's next value is worked out in the register's own block.
The pinned Yosys has no pass for that. `utgen_tb.signoff.translation` proves the result equal to its RTLIL.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from utgen_hdl.export.hierarchy import Unit
from utgen_hdl.export.names import Names

LONGEST_EXPRESSION = 72

_ITEM = re.compile(r"^(?:  \(\*.*\n)*  \S.*\n(?:   .*\n|  (?:end|\)).*\n)*", re.MULTILINE)
_NOISE = re.compile(r"^  \(\* (?:init|enum_\w+) = .*\n", re.MULTILINE)
_TRIGGER = re.compile(r"^ +(?:reg |if \()\\\$auto\$verilog_backend.*\n", re.MULTILINE)
_DECLARATION = re.compile(
    r"((?:  \(\*.*\n)*)  (input|output|wire|reg)(?: signed)?(?: \[(-?\d+):0\])? ([\w#]+)(?: = (\S+))?;\n"
)
_NAME = re.compile(r"(?<![\w'.$])(?:[A-Za-z_]\w*|#\d+)")
_NUMBERED = re.compile(r"#\d+")
_COPIES = re.compile(r"(?<=[{,] )([\w#]+(?:\[\d+\])?)(?:, \1(?=,| })){2,}")
_CONCATENATION = re.compile(r"\{ [^{}]*#[^{}]* \}")
_ASSIGNED = r"^ +(?:\{.*?\}|[\w#]+(?:\[[\d:]+\])?) <?= "  # in a block

# The word for each operator's result. The first five take their width from their surroundings.
_RESULTS = {
    "shifted": r" (<<|>>>?) ",
    "sum": r" \+ ",
    "difference": r" - ",
    "negated": r"^- ",
    "product": r" \* ",
    "choice": r" \? ",
    "test": r" ([=!]=|[<>]=?) |^[!&|^] ",
    "bits": r" [&|^] |^~ ",
    "value": r"",
}
_ARITHMETIC = set(list(_RESULTS)[:5])


@dataclass
class _Net:
    """None is declared signed. Yosys says `$signed` where an operator needs it, but never `$unsigned`."""

    attributes: str
    kind: str
    width: int
    initial: str | None

    def declaration(self, name: str) -> str:
        size = f" [{self.width - 1}:0]" if self.width > 1 else ""
        return f"{self.kind}{size} {name}" + (f" = {self.initial}" if self.initial else "")


@dataclass
class _Statement:
    """A block, an instance, or an assignment. Of one to the whole of a net, `text` is only the right side."""

    target: str
    text: str
    result: str = "choice"
    continuous: bool = False

    def __str__(self) -> str:
        return f"  assign {self.target} = {self.text};\n" if self.continuous else self.text


class TidyModule:
    def __init__(self, text: str, unit: Unit) -> None:
        self._nets: dict[str, _Net] = {}
        self._statements: list[_Statement] = []
        self._optional = set(unit.passed_on)  # of no interest unless they are read
        self._fields: dict[str, str] = {}  # each field's whole
        text = self._plain(_TRIGGER.sub("", _NOISE.sub("", text.partition(");\n")[2])))
        text = _COPIES.sub(lambda run: f"{{{run[0].count(',') + 1}{{{run[1]}}}}}", text)
        for item in _ITEM.findall(text):
            self._parse(item)
        self._ports = {name if name in self._nets else f"{name}_": way for name, way in unit.ports.items()}
        self._name_parts()
        self._read_fields_by_name()
        while self._merge_repeats():  # A shift's amount is numbered after the shift, which then merges late.
            pass
        self._fold_nets()
        self._fold_registers()
        self._statements = list(self._in_order_of_use())

    @property
    def ports(self) -> list[str]:
        return [f"{way} {self._nets[name].declaration(name)}" for name, way in self._ports.items()]

    @property
    def body(self) -> str:
        texts = map(str, self._statements)
        logic = "".join(text if text.startswith("  assign") else f"{text}\n" for text in texts).rstrip()
        used = set(_NAME.findall(logic)) - set(self._ports)
        nets = [(name, net) for name, net in self._nets.items() if name in used]
        declarations = "".join(f"{net.attributes}  {net.declaration(name)};\n" for name, net in nets)
        if "always @*" in logic:
            # A block whose inputs stay still would never run, so each reads one that changes at time 0.
            declarations += "  wire time_zero = 1'b0;\n"
            logic = logic.replace("always @* begin\n", "always @* begin\n    if (time_zero) begin end\n")
        return _NUMBERED.sub(lambda net: self._given[net[0]], f"{declarations}\n{logic}").lstrip("\n")

    def tie(self, outputs: Iterable[str], parameter: str) -> None:
        """Put a parameter in the place of the constant that drives each output."""
        drivers = {statement.target: statement for statement in self._statements if statement.continuous}
        for output in outputs:
            drivers[output].text = parameter

    def _plain(self, text: str) -> str:
        """Spell each numbered net `#N` for now, and every other escaped name as a plain one."""
        self._names = Names(_NAME.findall(re.sub(r"\\\S+", "", text)))
        self._given: dict[str, str] = {}
        spelt: dict[str, str] = {}
        for name in dict.fromkeys(re.findall(r"\\(\S+) ", text)):
            if re.fullmatch(r"\$\d+", name):
                spelt[name] = f"#{name[1:]}"
            elif name.isidentifier():  # a keyword
                spelt[name] = f"{name}_"
            else:
                spelt[name] = self._names.add(name)
                whole = re.split(r"[.\[]", name)[0]
                self._fields[spelt[name]] = whole
                if "[" in name or whole in self._optional:
                    self._optional.add(spelt[name])
        return re.sub(r"\\(\S+) ", lambda match: spelt[match[1]], text)

    def _parse(self, item: str) -> None:
        if match := _DECLARATION.fullmatch(item):
            attributes, kind, high, name, initial = match.groups()
            self._nets[name] = _Net(attributes, kind, int(high or 0) + 1, initial)
        elif match := re.fullmatch(r"  assign ([\w#]+) = (.*);\n", item):
            result = next(word for word, operator in _RESULTS.items() if re.search(operator, match[2]))
            self._statements.append(_Statement(match[1], match[2], result, continuous=True))
        else:
            place = re.search(rf"(?<=^  assign ).*|{_ASSIGNED}|\w+ \($", item, re.MULTILINE)
            self._statements.append(_Statement(_NAME.findall(place[0])[0] if place else "memory", item))

    def _name_parts(self) -> None:
        """Amaranth leaves unnamed the register that holds only some of a signal's bits."""
        unnamed = {block.target for block in self._numbered() if block.text.startswith("  always @(posedge")}
        for whole in self._statements:
            if "#" not in whole.target and _CONCATENATION.fullmatch(whole.text):
                offset = 0
                for part in reversed(whole.text[2:-2].split(", ")):
                    if part in unnamed and part not in self._given:
                        self._given[part] = self._names.add(f"{whole.target}_part")
                        self._read_through(part, whole, offset)
                    offset += self._width(part)

    def _read_through(self, part: str, whole: _Statement, offset: int) -> None:
        def moved(match: re.Match[str]) -> str:
            return f"{whole.target}[{':'.join(str(int(end) + offset) for end in match[1].split(':'))}]"

        for statement in self._statements:
            if statement is not whole:
                statement.text = re.sub(rf"{part}\[([\d:]+)\]", moved, statement.text)

    def _width(self, operand: str) -> int:
        if "'" in operand:
            return int(operand.partition("'")[0])
        name, *ends = re.findall(r"[\w#]+", operand)
        return int(ends[0]) - int(ends[-1]) + 1 if ends else self._nets[name].width

    def _read_fields_by_name(self) -> None:
        """`beat_last` says more than `beat[40]`."""
        fields = {
            field.text: field.target
            for field in reversed(self._statements)
            if field.text.startswith(f"{self._fields.get(field.target)}[")
        }
        part = re.compile(rf"^  assign .*? = |{_ASSIGNED}|(?<![\w.#])\w+\[[\d:]+\]", re.MULTILINE)
        for statement in self._statements:
            if statement.target not in self._fields:
                statement.text = part.sub(lambda match: fields.get(match[0], match[0]), statement.text)

    def _numbered(self) -> list[_Statement]:
        """An expression's operands have lower numbers than it has."""
        numbered = (statement for statement in self._statements if statement.target.startswith("#"))
        return sorted(numbered, key=_number)

    def _merge_repeats(self) -> bool:
        """Amaranth builds an expression again wherever it is used. Says whether any were merged."""
        first: dict[tuple[int, str], str] = {}
        same: dict[str, str] = {}

        def merged(text: str) -> str:
            return _NUMBERED.sub(lambda net: same.get(net[0], net[0]), text)

        for statement in self._numbered():
            if statement.continuous:
                expression = self._nets[statement.target].width, merged(statement.text)
                if first.setdefault(expression, statement.target) != statement.target:
                    same[statement.target] = first[expression]
        self._statements = [statement for statement in self._statements if statement.target not in same]
        for statement in self._statements:
            statement.text = merged(statement.text)
        return bool(same)

    def _readers(self) -> Counter[str]:
        readers = Counter[str]()
        for statement in self._statements:
            readers.update(net for net in _NUMBERED.findall(statement.text) if net != statement.target)
        return readers

    def _fold_nets(self) -> None:
        """Verilog widens an operand to fit its surroundings, so fold only where the widths are the same."""
        readers = self._readers()
        makers = {statement.target: statement for statement in self._numbered() if statement.continuous}

        def fold(reader: _Statement, line: str, match: re.Match[str]) -> str:
            maker = makers.get(match[0])
            if maker is None or (readers[match[0]] > 1 and len(maker.text) > LONGEST_EXPRESSION // 2):
                return match[0]
            before, after = line[: match.start()], line[match.end() :]
            if (before, after) == ("", "") or (before.endswith("= ") and after == ";\n"):
                if readers[match[0]] > 1:
                    return match[0]
                reader.result = maker.result if reader.continuous else reader.result
                return maker.text
            in_place = reader.result in ("choice", "bits", "value")
            shared = readers[match[0]] > 1 and self._nets[match[0]].width > 1
            too_long = len(line.strip()) + len(maker.text) > LONGEST_EXPRESSION
            if maker.result in _ARITHMETIC or not in_place or shared or too_long or after.startswith("["):
                return match[0]
            return maker.text if before.endswith("(") and after.startswith(")") else f"({maker.text})"

        named = [statement for statement in self._statements if "#" not in statement.target]
        for statement in self._numbered() + named:
            statement.text = "".join(
                _NUMBERED.sub(partial(fold, statement, line), line) if "#" in line else line
                for line in statement.text.splitlines(keepends=True)
            )

    def _fold_registers(self) -> None:
        readers = self._readers()
        blocks = {block.target: block for block in self._numbered() if block.text.startswith("  always @*")}
        for statement in self._statements:
            match = re.fullmatch(r"(  always @\(posedge \w+\))\n    ([\w#]+) <= (#\d+);\n", statement.text)
            if match and match[3] in blocks and readers[match[3]] == 1:
                edge, register, following = match.groups()
                text = blocks[following].text.replace("  always @*", edge)
                text = text.replace(following, register).replace(" = ", " <= ").replace("case <= ", "case = ")
                statement.text = text.replace(f" begin\n    {register} <= {register};\n", " begin\n", 1)

    def _in_order_of_use(self) -> Iterator[_Statement]:
        """Each signal's statement, after those of the nets that it is the first to read. Names those nets."""
        waiting = defaultdict(list)
        for statement in self._statements:
            if "#" in statement.target or statement.target in self._optional:
                waiting[statement.target].append(statement)
        for signal in [statement for statement in self._statements if statement.target not in waiting]:
            needed, unread = [], [signal]
            while unread:
                found = [maker for net in _NAME.findall(unread.pop().text) for maker in waiting.pop(net, [])]
                needed += found
                unread += found
            for statement in sorted(needed, key=_number):
                if "#" in statement.target and statement.target not in self._given:
                    self._given[statement.target] = self._names.add(f"{signal.target}_{statement.result}")
                yield statement
            yield signal


def _number(statement: _Statement) -> int:
    return int(statement.target[1:]) if _NUMBERED.fullmatch(statement.target) else 0
