"""Yosys would make a deep RAM a stack of wide blocks, and the wires to all those banks choke the router."""

from collections.abc import Iterable, Iterator
from importlib import resources
from pathlib import Path

import jinja2

from utgen.synthesis.parts import BLOCK_SHAPES, NARROW_BLOCK, takes_narrow_blocks

_NARROW_LIBRARY = "ecp5_deep_ram.txt"
_LEAST_MAIN_DEPTH = BLOCK_SHAPES[1][0]


def map_deep_rams(folder: Path, depths: Iterable[int]) -> Iterator[str]:
    """Yosys's commands. Where narrow blocks alone would waste much, the last words go in a RAM apart."""
    files = resources.files(__package__)
    narrow = set()
    (folder / _NARROW_LIBRARY).write_bytes(files.joinpath(_NARROW_LIBRARY).read_bytes())
    split = jinja2.Template(files.joinpath("split_ram.v.jinja").read_text())
    for depth in sorted(set(depths)):
        if depth > _LEAST_MAIN_DEPTH and not takes_narrow_blocks(depth):
            main = max(depth - depth % NARROW_BLOCK[0], _LEAST_MAIN_DEPTH)
            (folder / f"split_{depth}.map").write_text(split.render(depth=depth, main=main))
            yield f"techmap -map split_{depth}.map t:$mem_v2 r:SIZE={depth} %i"
            # So that equal write enables are one net again.
            yield "opt_expr; opt_dff; opt_reduce -fine; opt_clean"
            narrow.add(main)
        narrow.add(depth)
    for depth in filter(takes_narrow_blocks, sorted(narrow)):
        yield f"memory_libmap -lib {_NARROW_LIBRARY} t:$mem_v2 r:SIZE={depth} %i"
