"""From the logits to a reply."""

from amaranth import Module
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden.numbers import draw_bits
from utgen_hdl.compiler.design import Design
from utgen_hdl.control.transmitter import Transmitter
from utgen_hdl.datapath.sampler import Sampler
from utgen_hdl.datapath.softmax_unit import SoftmaxUnit
from utgen_hdl.layouts import FACTOR, counter
from utgen_hdl.pipeline import broadcast
from utgen_hdl.ports import SETTINGS, Ports


def selection_signature(vocabulary: int) -> wiring.Signature:
    """The selector, as the controller sees it. The transmitter's description says what each port is for."""
    return wiring.Signature(
        {
            "settings": Out(SETTINGS),
            **dict.fromkeys(("start", "claim", "final_position", "refused"), Out(1)),
            "steps": Out(8),
            "token": In(counter(vocabulary)),
            **dict.fromkeys(("sampling", "pending", "last", "replied"), In(1)),
        }
    )


class Selector(wiring.Component):
    """Chooses each token from the `result`s that go by, and sends it with its probability and its steps.

    The latency is from the distribution's last group to the reply's beat.
    """

    latency = SoftmaxUnit.latency + Transmitter.latency

    selection: Ports
    result: Ports
    powers: data.View
    inverse_temperature: Ports
    reply: Ports

    def __init__(self, design: Design, heads: int) -> None:
        model, limits = design.model, design.model.options.decoder
        self._sampler = Sampler(draw_bits(model.vocabulary))
        self._softmax_unit = SoftmaxUnit(
            design.geometry.rows, heads, model.formats.activation_bits, model.vocabulary
        )
        self._transmitter = Transmitter(limits.max_length, limits.ends, design.id_bits)
        super().__init__(
            {
                "selection": In(selection_signature(model.vocabulary)),
                "result": self._softmax_unit.signature.members["group"],
                "powers": self._softmax_unit.signature.members["powers"],
                "inverse_temperature": Out(FACTOR),
                "reply": self._transmitter.signature.members["reply"],
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.sampler = sampler = self._sampler
        m.submodules.softmax_unit = softmax = self._softmax_unit
        m.submodules.transmitter = transmitter = self._transmitter
        selection, settings = self.selection, self.selection.settings
        broadcast(m, self.result, softmax.group)
        broadcast(m, softmax.selected, transmitter.selected)
        wiring.connect(m, transmitter.reply, wiring.flipped(self.reply))
        m.d.comb += [
            sampler.seed.eq(settings.seed),
            sampler.inverse_temperature.eq(settings.inverse_temperature),
            sampler.start.eq(selection.start),
            sampler.draw.eq(transmitter.claimed),
            self.inverse_temperature.eq(sampler.factor),
            softmax.powers.eq(self.powers),
            softmax.random.eq(sampler.random),
            transmitter.token_limit.eq(settings.token_limit),
            transmitter.token.eq(softmax.token),
            selection.token.eq(softmax.token),
            selection.sampling.eq(sampler.sampling),
        ]
        for name in ("start", "claim", "steps", "final_position", "refused"):
            m.d.comb += getattr(transmitter, name).eq(getattr(selection, name))
        for name in ("pending", "last", "replied"):
            m.d.comb += getattr(selection, name).eq(getattr(transmitter, name))
        return m
