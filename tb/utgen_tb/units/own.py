"""A design's own units, so that benches and proofs need not work out their sizes a second time."""

from collections.abc import Iterator
from typing import Any

from amaranth import Fragment

from utgen_hdl.compiler.design import Design
from utgen_hdl.rtl.engine import Engine


def own_units(design: Design) -> dict[str, Any]:
    """Each component of a new engine, by the name of its instance."""
    return dict(_components(Fragment.get(Engine(design.config), platform=None)))


def _components(fragment: Fragment) -> Iterator[tuple[str, Any]]:
    for child, name, _ in fragment.subfragments:
        yield name, child.origins[0]
        yield from _components(child)
