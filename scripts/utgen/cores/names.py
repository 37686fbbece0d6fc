"""Which names a core can have."""

import re

from pygments.lexers.hdl import SystemVerilogLexer
from pygments.token import Name

from utgen.cores.folder import IDENTIFIER
from utgen_support.errors import InputError

LONGEST_NAME = 48  # Verilator scrambles a module's name past 127 characters, and each starts with this.
_TAKEN_NAMES = {"TOP", "bool", "wreal", "wone", "stdbool", "stddef", "stdint", "stdio", "stdlib", "string"}


def check_name(name: str) -> None:
    if not re.fullmatch(IDENTIFIER, name) or "__" in f"{name}_" or len(name) > LONGEST_NAME:
        raise InputError(
            f"{name[:80]!r} cannot name a core. Give up to {LONGEST_NAME} letters and digits, starting with "
            "a letter, with single underscores between them."
        )
    if next(SystemVerilogLexer().get_tokens(name))[0] is not Name:
        raise InputError(f"{name!r} cannot name a core, since it is a keyword of Verilog or SystemVerilog.")
    if name in _TAKEN_NAMES:
        raise InputError(f"{name!r} cannot name a core, since a simulator or the C library has that name.")
    if re.fullmatch(r"clk|rst|[sm]_axi[sl]_.*", name):
        raise InputError(f"{name!r} cannot name a core, since the core's ports have such names.")
