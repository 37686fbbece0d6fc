"""Which names a core can have."""

import re
from importlib.resources import files

from pygments.lexers.hdl import SystemVerilogLexer
from pygments.token import Name

from utgen.store.manifest import IDENTIFIER
from utgen_golden.support.errors import InputError

LONGEST_NAME = 48  # Verilator scrambles a module's name past 127 characters, and each starts with this.

_KEYWORD = "it is a keyword of Verilog or SystemVerilog"
_CELLS = files(__package__).joinpath("fpga_cells.txt").read_text("utf-8").split()
_C_HEADERS = (
    "alloca assert complex ctype endian errno features fenv float inttypes iso646 limits locale math pthread "
    "sched setjmp signal stdalign stdarg stdatomic stdbit stdbool stdckdint stddef stdint stdio stdlib "
    "stdnoreturn string strings syslimits tgmath threads time uchar unistd wchar wctype"
)

# Who else has a name, and a pattern for those names. The tests ask each tool for any that are missing.
_TAKEN = {
    _KEYWORD: "class|extends|randomize",  # Pygments knows the others.
    "a simulator has that name": "TOP|std|bool|wreal|wone",
    "the driver's header would hide one of the C library's": f"(?i:{'|'.join(_C_HEADERS.split())})",
    # Such as SIZE_WIDTH, R_OK and atomic_load.
    "the driver would define one of the C library's names": (
        r"(?i:u?int(\d+|_least\d+|_fast\d+|max|ptr)?|[su]?char|u?shrt|u?l?long|size|ptrdiff|sig_atomic|wint"
        r"|bool|[frwx]|atomic|pthread_\w+)"
    ),
    "utgen's own benches have such a module": "axi_memory|bus_driver|meter|split_ram",
    "an FPGA's cell has that name": "|".join(_CELLS),
    "the core's ports have such names": "clk|rst|rst_n|irq|[sm]_axi[sl]?_.*|IMAGE_FOLDER",
}


def check_name(name: str) -> None:
    if not re.fullmatch(IDENTIFIER, name) or "__" in f"{name}_" or len(name) > LONGEST_NAME:
        raise InputError(
            f"--name {name[:80]!r} cannot name a core. Give up to {LONGEST_NAME} letters and digits, "
            "starting with a letter, with single underscores between them."
        )
    reasons = [reason for reason, pattern in _TAKEN.items() if re.fullmatch(pattern, name)]
    if next(SystemVerilogLexer().get_tokens(name))[0] is not Name:
        reasons.insert(0, _KEYWORD)
    if reasons:
        raise InputError(f"--name {name!r} cannot name a core, since {reasons[0]}. Choose another.")
