"""Chooses the ports, lanes and slots with which a core fits a board."""

from utgen.analysis.boards import Platform
from utgen.cores.subject import Subject
from utgen.synthesis.parts import part_named
from utgen_golden.support.errors import InputError
from utgen_hdl.compiler.design import Design

_USUAL_LANES = 64


def suit(subject: Subject, platform: Platform) -> Design:
    """Makes the choices that are open, and gives the outline of that core, which may still not fit.

    The default slots halve with the lanes, and until they are one, a single reply loses no speed by that.
    """
    assert platform.part
    subject.prefer_port(ports=platform.ports, bus_bits=platform.bus_bits)
    part, choices = part_named(platform.part), subject.choices
    given_lanes, given_slots = choices["lanes"], choices["slots"]
    design = largest = subject.design(outlined=True)
    while part.lacks(design) or (design.slots.several and not given_slots and not _holds(platform, design)):
        lanes, slots = design.geometry.lanes, design.slots.count
        # Of the RAMs, only the weights' buffer shrinks with the lanes.
        may_help = design.multipliers > part.dsps or (slots > 1 and not given_slots) or lanes > _USUAL_LANES
        if not given_lanes and lanes > 1 and may_help:
            choices["lanes"] = lanes // 2
        elif not given_slots and slots > 1:
            choices["slots"] = slots // 2
        else:
            choices["lanes"], choices["slots"] = given_lanes, given_slots
            return largest
        design = subject.design(outlined=True)
    return design


def _holds(platform: Platform, design: Design) -> bool:
    return design.window is None or design.window.bytes <= (platform.mebibytes or 0) << 20


def require_fit(design: Design, platform: Platform) -> None:
    assert platform.part and platform.mebibytes
    if lacks := part_named(platform.part).lacks(design):
        cure = "fewer --lanes or --slots, a shorter --context" if design.window else "--memory external"
        raise InputError(f"the {platform.name} lacks {' and '.join(lacks)}; give {cure} or a larger --board")
    if design.window and not _holds(platform, design):
        raise InputError(
            f"the core needs {design.window.bytes >> 20:,} MiB of memory, and the {platform.name} has "
            f"{platform.mebibytes:,}; give --weight-bits 4, a shorter --context or a larger --board"
        )
