"""All that a slot's addresses follow. It stands still from one control instruction to the next."""

from typing import NamedTuple

from amaranth import Module, Value
from amaranth.lib import data

from utgen_hdl.isa.geometry import ceiling
from utgen_hdl.isa.timing import picking_latency
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import register, valid_after


def position_layout(max_length: int, columns: int, *, slides: bool = False) -> data.StructLayout:
    """`word` and `column` are the position's quotient and remainder by the number of columns.

    If a window `slides`, the position has a place in its ring too, of which `ring_keys` are filled.
    """
    members = {
        "position": counter(max_length),
        "word": counter(ceiling(max_length, columns)),
        "column": counter(columns),
        "prefix": range(max_length + 1),  # position + 1
    }
    if slides:
        members |= {
            "ring_position": members["position"],
            "ring_word": members["word"],
            "ring_keys": members["prefix"],
        }
    return data.StructLayout(members)


def place_layout(
    max_length: int, max_steps: int, layers: int, columns: int, *, slides: bool = False
) -> data.StructLayout:
    """Where a slot is in each of the program's loops."""
    position = position_layout(max_length, columns, slides=slides).members
    return data.StructLayout(
        {"decoding": 1, **position, "step": range(max_steps + 1), "layer": counter(layers)}
    )


class Picked(NamedTuple):
    """A beat, late enough for its slot's context to come first."""

    valid: Value
    beat: data.View
    context: data.View
    under_way: Value  # whether any beat is in these stages


def pick(m: Module, valid: Value, beat: data.View, contexts: data.View) -> Picked:
    latency = picking_latency(len(contexts))
    if latency == 0:
        return Picked(valid, beat, contexts[0], valid)
    picking = valid_after(m, valid, "picking")
    picked = valid_after(m, picking, "picked_valid")
    context = register(m, contexts[beat.slot], "picked_context")
    return Picked(picked, register(m, beat, "picked_beat", latency), context, picking | picked)
