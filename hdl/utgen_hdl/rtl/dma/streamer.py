"""The engine's way to external memory."""

from amaranth import Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.rtl.commands import Commands
from utgen_hdl.rtl.control.supply import Prefetch, prefetch_signature
from utgen_hdl.rtl.dma.fetcher import Fetcher
from utgen_hdl.rtl.dma.master import Transfers, transfer_signature
from utgen_hdl.rtl.dma.program_loader import ProgramLoader
from utgen_hdl.rtl.dma.writer import Writer
from utgen_hdl.rtl.pipeline import Stream, broadcast
from utgen_hdl.rtl.ports import LoadPort
from utgen_hdl.rtl.program.ram import ProgramRam


class Streamer(wiring.Component):
    """Fetches what the program is about to read, and stores the `results` that do not stay on chip."""

    prefetch: Prefetch
    results: Stream[data.View]
    wrong_image: Signal
    addresses: data.View
    starved: Signal
    load: LoadPort
    transfers: Transfers

    def __init__(self, commands: Commands, result: data.StructLayout) -> None:
        config = commands.config
        assert config.window is not None
        self._commands = commands
        self._ports = list(config.rings)
        self._fetcher = Fetcher(commands)
        self._writer = Writer(config, result)
        fetched = self._fetcher.signature.members
        super().__init__(
            {
                "prefetch": In(prefetch_signature(commands)),
                "results": self._writer.signature.members["results"],
                "wrong_image": In(1),
                "starved": Out(1),
                "addresses": fetched["addresses"],
                "load": fetched["load"],
                "transfers": Out(transfer_signature(config.window, config.window.port.ports)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.fetcher = fetcher = self._fetcher
        m.submodules.writer = writer = self._writer
        supply, transfers = self.prefetch.supply, self.transfers
        broadcast(m, supply.jump, fetcher.jump)
        broadcast(m, self.results, writer.results)
        wiring.connect(m, fetcher.load, wiring.flipped(self.load))
        wiring.connect(m, fetcher.bursts, wiring.flipped(transfers.read_bursts))
        wiring.connect(m, wiring.flipped(transfers.read_beats), fetcher.beats)
        wiring.connect(m, writer.bursts, wiring.flipped(transfers.write_bursts))
        wiring.connect(m, writer.beats, wiring.flipped(transfers.write_beats))
        m.d.comb += [
            self.starved.eq(supply.starved),
            self.addresses.eq(fetcher.addresses),
            *(fetcher.takes[port].eq(supply.takes[port]) for port in self._ports),
            *(supply.stocked[port].eq(fetcher.stocked[port]) for port in self._ports),
            fetcher.slot_contexts.eq(self.prefetch.slot_contexts),
            fetcher.active.eq(self.prefetch.active),
            fetcher.idle.eq(self.prefetch.idle),
            writer.promised.eq(supply.takes.store),
            writer.flush.eq(self.prefetch.flush),
            writer.unanswered.eq(transfers.unanswered),
            supply.stocked.store.eq(writer.has_room),
            self.prefetch.storing.eq(writer.storing),
            transfers.wrong_image.eq(self.wrong_image | fetcher.damaged),
        ]
        if self._commands.ram:
            self._load_programs(m, self._commands.ram)
        return m

    def _load_programs(self, m: Module, program: ProgramRam) -> None:
        """The fetcher has nothing to read meanwhile, so the loader takes its place."""
        commands, transfers = self._commands, self.transfers
        m.submodules.program_loader = loader = ProgramLoader(commands.config, commands.traits, program)
        m.d.comb += [
            loader.busy.eq(self.prefetch.busy),
            loader.resting.eq(self.prefetch.resting),
            loader.bursts.ready.eq(transfers.read_bursts.ready),
            loader.beats.valid.eq(transfers.read_beats.valid),
            loader.beats.payload.eq(transfers.read_beats.payload),
            transfers.misfit.eq(loader.misfit),
            self._fetcher.idle.eq(~program.known),
        ]
        with m.If(loader.loading):
            m.d.comb += [
                self.starved.eq(1),
                transfers.read_bursts.valid.eq(loader.bursts.valid),
                transfers.read_bursts.payload.eq(loader.bursts.payload),
                transfers.read_beats.ready.eq(loader.beats.ready),
                transfers.wrong_image.eq(loader.damaged),
            ]
