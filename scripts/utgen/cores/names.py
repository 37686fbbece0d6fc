"""Which names a core can have."""

import re

from pygments.lexers.hdl import SystemVerilogLexer
from pygments.token import Name

from utgen.cores.folder import IDENTIFIER
from utgen_support.errors import InputError

LONGEST_NAME = 48  # Verilator scrambles a module's name past 127 characters, and each starts with this.

# Who else has a name, and a pattern for those names.
_TAKEN = {
    "it is a keyword of Verilog or SystemVerilog": "class|extends",  # Pygments knows these only in context.
    "a simulator has that name": "TOP|std|bool|wreal|wone",
    "the driver's header would hide one of the C library's": (
        "assert|ctype|errno|features|float|inttypes|limits|math|std(arg|bool|def|int|io|lib)|strings?|time"
    ),
    "an FPGA's cell has that name": (
        r"(SB|TRELLIS)_[A-Z0-9_]+|LUT\d|MUXF\d|FD[CPRS]E|(DSP48|RAMB|MULT18|DP16)\w+|CARRY\d|CCU2C|[IO]?BUFG?"
        "|INV|VCC|GND|GSR"
    ),
    "the core's ports have such names": "clk|rst|rst_n|irq|[sm]_axi[sl]?_.*",
}


def check_name(name: str) -> None:
    if not re.fullmatch(IDENTIFIER, name) or "__" in f"{name}_" or len(name) > LONGEST_NAME:
        raise InputError(
            f"{name[:80]!r} cannot name a core. Give up to {LONGEST_NAME} letters and digits, starting with "
            "a letter, with single underscores between them."
        )
    if next(SystemVerilogLexer().get_tokens(name))[0] is not Name:
        raise InputError(f"{name!r} cannot name a core, since it is a keyword of Verilog or SystemVerilog.")
    for reason, pattern in _TAKEN.items():
        if re.fullmatch(pattern, name):
            raise InputError(f"{name!r} cannot name a core, since {reason}.")
