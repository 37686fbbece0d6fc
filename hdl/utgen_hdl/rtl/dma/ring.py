"""The counters that make a ring of a RAM."""

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import valid_after


class Ring(wiring.Component):
    """Each word is reserved when it is asked for, filled at `newest`, and taken from `oldest`.

    Its place is free again `held` cycles after that, when the datapath has surely read it.
    """

    latency = 1

    reserve: Signal
    fill: Signal
    take: Signal
    has_room: Signal
    stocked: Signal
    newest: Signal
    oldest: Signal

    def __init__(self, depth: int, held: int) -> None:
        self._depth, self._held = depth, held
        super().__init__(
            {
                **dict.fromkeys(("reserve", "fill", "take"), In(1)),
                **dict.fromkeys(("has_room", "stocked"), Out(1)),
                **dict.fromkeys(("newest", "oldest"), Out(counter(depth))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.sync += [self.newest.eq(self.newest + self.fill), self.oldest.eq(self.oldest + self.take)]
        freed = valid_after(m, self.take, "freed", self._held)
        for name, initial, adding, removing, any_left in (
            ("room", self._depth, freed, self.reserve, self.has_room),
            ("stock", 0, self.fill, self.take, self.stocked),
        ):
            count = Signal(range(self._depth + 1), init=initial, name=name)
            with m.If(adding != removing):
                m.d.sync += count.eq(count + adding - removing)
            m.d.sync += any_left.eq(adding | count[1:].any() | (count[0] & ~removing))
        return m
