"""Which of the datapath's RAMs a beat really uses. Only an ASIC asks, so that the others can rest."""

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import data

from utgen_hdl.isa.addresses import Memory
from utgen_hdl.rtl.commands import Commands
from utgen_hdl.rtl.pipeline import Stream, valid_after


def wanted_signals() -> dict[str, Signal]:
    return {name: Signal(name=f"{name}_wanted") for name in (*map(str, Memory), "source", "residual")}


def want_words(
    m: Module,
    wanted: dict[str, Signal],
    commands: Commands,
    beat: data.View,
    group: Stream[data.View],
    later: int,
) -> None:
    """The matrix engine reads at the `beat`, and the vector stage `later` cycles after the `group`."""
    choice = group.payload.choice

    def uses(*options: str) -> Value:
        return Cat(group.payload.options[option] for option in options if option in commands.options).any()

    by_beat: dict[str, Value] = {
        Memory.WEIGHTS: choice.is_row | (uses("product") & ~beat.cached),
        Memory.CACHE: beat.cached,
        Memory.OPERANDS: uses("product"),
    }
    by_group: dict[str, Value] = {
        "source": uses("source") & ~choice.is_row,
        "residual": uses("residual", "multiplied"),
        Memory.SCALES: uses("scale") & ~choice.cached_scales,
        Memory.CACHE_SCALES: choice.cached_scales,
        Memory.BIASES: uses("bias"),
        Memory.CONSTANTS: Const(1),
    }
    if commands.formats.has_codes:
        by_beat[Memory.BLOCK_SCALES] = beat.code.used
    if commands.streams:  # Then these also bring K and V, their scales, and spilled vectors.
        by_beat[Memory.WEIGHTS] = choice.is_row | uses("product")
        by_group[Memory.SCALES] = uses("scale")
        by_group[Memory.BIASES] |= choice.spilled
    if commands.keeps_sums:
        by_beat[Memory.WEIGHTS] |= beat.accumulates
        by_beat[Memory.OPERANDS] |= beat.accumulates
    if commands.has_resident:
        by_beat[Memory.RESIDENT] = ~beat.cached
        by_beat[Memory.WEIGHTS] = (by_beat[Memory.WEIGHTS] & beat.cached) | beat.fills

    is_beat = beat.mask[0]
    m.d.comb += [wanted[name].eq(is_beat & used) for name, used in by_beat.items()]
    for name, used in by_group.items():
        m.d.comb += wanted[name].eq(valid_after(m, group.valid & used, f"uses_{name}", later))
    if commands.passes_operands:
        with m.If(valid_after(m, group.valid & choice.from_operands, "passes_operand", later)):
            m.d.comb += wanted[Memory.OPERANDS].eq(1)
