"""The pointers and counts of a prefetch FIFO, whose RAM lies in the datapath."""

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import valid_after


class FifoPointers(wiring.Component):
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
                "reserve": In(1),
                "fill": In(1),
                "take": In(1),
                "has_room": Out(1),
                "stocked": Out(1),
                "newest": Out(counter(depth)),
                "oldest": Out(counter(depth)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.sync += [self.newest.eq(self.newest + self.fill), self.oldest.eq(self.oldest + self.take)]
        freed = valid_after(m, self.take, "freed", self._held)
        self._count(m, "room", self._depth, up=freed, down=self.reserve, any_left=self.has_room)
        self._count(m, "stock", 0, up=self.fill, down=self.take, any_left=self.stocked)
        return m

    def _count(self, m: Module, name: str, init: int, *, up: Signal, down: Signal, any_left: Signal) -> None:
        count = Signal(range(self._depth + 1), init=init, name=name)
        with m.If(up != down):
            m.d.sync += count.eq(count + up - down)
        m.d.sync += any_left.eq(up | count[1:].any() | (count[0] & ~down))
