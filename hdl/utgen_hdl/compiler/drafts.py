"""Where drafts pay: how many guesses a core may hold, and whether early steps go through the head."""

from utgen_golden.integer.model import IntegerModel
from utgen_golden.ir.fused import Fused
from utgen_golden.ir.program import Program, Region
from utgen_hdl.memory_port import MemoryPort

_LEAST_BLOCK = 2  # times the head, for that to be worth reading in every pass


def slots_served(lanes: int, weight_bits: int, port: MemoryPort) -> int:
    """By the lanes, with the weights that the bus brings in a cycle."""
    return lanes * weight_bits // (8 * port.read_bytes)


def spare_slots(slots: int, lanes: int, weight_bits: int, port: MemoryPort | None) -> int:
    """Those that a lone request can fill without the lanes becoming its limit."""
    return max(min(slots, slots_served(lanes, weight_bits, port)) - 1, 0) if port else 0


def can_draft(model: IntegerModel) -> bool:
    """A guess that halts early would reach a coda before those whose K and V it needs there.

    Followers are found from ids, which speech has none of.
    """
    decoder = model.decoder
    halts = model.options.halting is not None and decoder.max_steps > 1
    return decoder.max_length > 1 and not (model.options.speech or (halts and model.program.has_coda))


def foresees(program: Program[Fused]) -> bool:
    """Whether a looped model guesses from its own early steps."""
    decoder = program.decoder
    is_cheap = _weights(decoder.step) >= _LEAST_BLOCK * _weights(decoder.output)
    return decoder.max_steps > 1 and is_cheap and not program.has_coda


def _weights(region: Region[Fused]) -> int:
    return sum(operation.weight.size for operation in region if operation.weight)
