"""The C file that names each id, which goes with a core's driver and with each packed image."""

import re
from pathlib import Path

from utgen_golden.model.symbols import Symbols
from utgen_golden.reference.model import Model

PACKED_TAG = "Written by utgen pack"
_IN_A_LINE = 8


def symbols_text(model: Model, name: str) -> str:
    """`name` is the core's."""
    tables = (
        _table(f"{name}_source_symbols", model.source_symbols),
        _table(f"{name}_symbols", model.target_symbols),
    )
    return "\n".join([f'#include "{name}.h"\n', *tables])


def packed_symbols_text(model: Model, name: str) -> str:
    note = f"/* {PACKED_TAG}. With the image beside it, compile this in place of {name}_symbols.c. */"
    return f"{note}\n{symbols_text(model, name)}"


def packed_symbols_path(image: Path) -> Path:
    return image.with_name(f"{image.stem}_symbols.c")


def _table(array: str, symbols: Symbols) -> str:
    names = [_c_string(name) for name in symbols.names_in_utf8()]
    lines = (
        f"    {', '.join(names[first : first + _IN_A_LINE])},\n" for first in range(0, len(names), _IN_A_LINE)
    )
    return f"const char *const {array}[] = {{\n{''.join(lines)}}};\n"


def _c_string(text: bytes) -> str:
    """Octal escapes always end after three digits, and leave no trigraph or quote."""
    escaped = re.sub(rb"[^\w ]", lambda match: b"\\%03o" % match[0][0], text)
    return f'"{escaped.decode()}"'
