"""Where the matrix engine's weights come from: a RAM on chip, a stream, or a stream and a resident block."""

from collections.abc import Mapping

from amaranth import Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.config import Config
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.rtl.layouts import block_scales, tile
from utgen_hdl.rtl.memory.image_ram import add_image_ram
from utgen_hdl.rtl.memory.ram import Ram
from utgen_hdl.rtl.pipeline import register
from utgen_hdl.rtl.ports import LoadPort, load_signature


class WeightSource(wiring.Component):
    """The ports of every source. Its outputs follow each `tile` by a cycle, and nothing can be held up.

    `fetched` is the word of the RAM that `load` fills. The lanes take `weights`, unless the beat is `cached`:
    then they take the attention engine's tile. Streamed weights share one FIFO with K and V, so they go that
    way too.
    """

    latency = Ram.latency

    tile: data.View
    load: LoadPort
    fetched: data.View
    weights: data.View
    cached: Signal
    block_scales: data.View

    def __init__(
        self, config: Config, command: data.StructLayout, wanted: Mapping[str, Signal], *, builtin: bool
    ) -> None:
        self._config = config
        self._wanted = wanted
        self._builtin = builtin
        members = {
            "tile": In(command),
            "load": In(load_signature(config)),
            "fetched": Out(tile(config.geometry)),
            "weights": Out(tile(config.geometry)),
            "cached": Out(1),
        }
        if config.formats.has_codes:
            members["block_scales"] = Out(block_scales(config.geometry))
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.comb += self.fetched.eq(self._read(m, Memory.WEIGHTS, self.tile.matrix))
        if self._config.formats.has_codes:
            m.d.comb += self.block_scales.eq(self._read(m, Memory.BLOCK_SCALES, self.tile.block_scale))
        self._supply(m)
        return m

    def _read(self, m: Module, memory: Memory, address: Signal) -> Signal:
        ram = add_image_ram(m, self._config, memory, self.load, self._wanted[memory], builtin=self._builtin)
        m.d.comb += ram.read_address.eq(address)
        return ram.read_data

    def _supply(self, m: Module) -> None:
        """Drives `weights` and `cached`."""
        raise NotImplementedError


class OnChipWeights(WeightSource):
    """Every matrix lies in a RAM on chip, a tile to a word."""

    def _supply(self, m: Module) -> None:
        m.d.comb += [
            self.weights.eq(self.fetched),
            self.cached.eq(register(m, self.tile.beat.cached, "is_cached")),
        ]


class StreamedWeights(WeightSource):
    """Every tile comes from external memory, through the FIFO that also brings K and V."""

    def _supply(self, m: Module) -> None:
        m.d.comb += self.cached.eq(1)


class ResidentWeights(WeightSource):
    """Tiles come from external memory, but a looped block's are kept on chip after their first use."""

    def _supply(self, m: Module) -> None:
        m.submodules.resident_ram = block = Ram(
            self.weights.shape(),
            self._config.ram_depths[Memory.RESIDENT],
            wanted=self._wanted[Memory.RESIDENT],
            single_port=True,
        )
        m.d.comb += [
            block.write_enable.eq(register(m, self.tile.beat.fills, "filling")),
            block.write_address.eq(register(m, self.tile.resident, "filled_address")),
            block.write_data.eq(self.fetched),
            block.read_address.eq(self.tile.resident),
            self.weights.eq(block.read_data),
            self.cached.eq(register(m, self.tile.beat.cached, "is_cached")),
        ]


def weight_source_for(config: Config) -> type[WeightSource]:
    if config.window is None:
        return OnChipWeights
    return ResidentWeights if Memory.RESIDENT in config.ram_depths else StreamedWeights
