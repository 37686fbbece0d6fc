"""Which of the datapath's RAMs a beat really uses. Only an ASIC asks, so that the others can rest."""

from amaranth import Cat, Module, Signal, Value

from utgen_hdl.isa.addresses import Memory
from utgen_hdl.rtl.commands import Commands
from utgen_hdl.rtl.pipeline import valid_after
from utgen_hdl.rtl.ports import Ports


def wanted_signals() -> dict[str, Signal]:
    return {name: Signal(name=f"{name}_wanted") for name in (*map(str, Memory), "source", "residual")}


def want_words(
    m: Module, wanted: dict[str, Signal], commands: Commands, beat: Ports, group: Ports, later: int
) -> None:
    """The matrix engine reads at the `beat`, and the vector stage `later` cycles after the `group`."""
    streams, choice, is_beat = commands.streams, group.payload.choice, beat.mask[0]

    def uses(*options: str) -> Value:
        return Cat(group.payload.options[each] for each in options if each in commands.options).any()

    by_beat = {
        Memory.WEIGHTS: choice.is_row | (uses("product") & (1 if streams else ~beat.cached)),
        Memory.CACHE: beat.cached,
        Memory.OPERANDS: uses("product"),
        **({Memory.BLOCK_SCALES: beat.coded} if commands.formats.has_codes else {}),
    }
    if commands.has_resident:
        by_beat[Memory.RESIDENT] = ~beat.cached
        by_beat[Memory.WEIGHTS] = (by_beat[Memory.WEIGHTS] & beat.cached) | beat.fills
    by_group = {
        "source": uses("source") & ~choice.is_row,
        "residual": uses("residual", "multiplied"),
        Memory.SCALES: uses("scale") & (1 if streams else ~choice.cached_scales),
        Memory.CACHE_SCALES: choice.cached_scales,
        Memory.BIASES: uses("bias") | (choice.spilled if streams else 0),
        Memory.CONSTANTS: 1,
    }
    m.d.comb += [wanted[name].eq(is_beat & used) for name, used in by_beat.items()]
    for name, used in by_group.items():
        m.d.comb += wanted[name].eq(valid_after(m, group.valid & used, f"uses_{name}", later))
