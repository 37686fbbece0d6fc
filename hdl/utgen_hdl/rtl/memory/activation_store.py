"""The tensors between operations: words for the matrix engine, and groups for the vector stage."""

from collections.abc import Mapping

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.rtl.layouts import counter, elements, host_element
from utgen_hdl.rtl.memory.ram import Ram
from utgen_hdl.rtl.pipeline import Stream, flow


class ActivationStore(wiring.Component):
    """A write can be read in the next cycle, and a read takes 1.

    `values` goes to a group of the vectors, to a bank of a word of the operands, or to both. With
    `host_writes`, `element` writes one column of a word, in cycles when nothing else is written.
    """

    latency = Ram.latency

    values: data.View
    vector_write: Stream[Signal]
    operand_write: Stream[data.View]
    element: Stream[data.View]
    operand_address: Signal
    source_address: Signal
    residual_address: Signal
    operands: data.View
    source: data.View
    residual: data.View

    def __init__(
        self,
        geometry: Geometry,
        bits: int,
        words: int,
        groups: int,
        *,
        host_writes: bool,
        wanted: Mapping[str, Value] | None = None,
    ) -> None:
        """`wanted` says, for any of the three outputs, in which cycles its address matters."""
        self._geometry = geometry
        self._words = words
        self._groups = groups
        self._host_writes = host_writes
        self._wanted = wanted or {}
        group = elements(geometry.rows, bits)
        place = data.StructLayout({"word": counter(words), "bank": counter(geometry.banks)})
        members = {
            "values": In(group),
            "vector_write": In(flow(counter(groups))),
            "operand_write": In(flow(place)),
            "operand_address": In(counter(words)),
            "source_address": In(counter(groups)),
            "residual_address": In(counter(groups)),
            "operands": Out(elements(geometry.columns, bits)),
            "source": Out(group),
            "residual": Out(group),
        }
        if host_writes:
            members["element"] = In(flow(host_element(words, geometry.columns, bits)))
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # The vectors have a copy for each port, so that every RAM has one read port.
        self._keep_vectors(m, "source", self.source_address, self.source)
        self._keep_vectors(m, "residual", self.residual_address, self.residual)
        self._keep_operands(m)
        return m

    def _keep_vectors(self, m: Module, port: str, address: Signal, group: data.View) -> None:
        vectors = Ram(self.values.shape(), self._groups, wanted=self._wanted.get(port, 1))
        m.submodules[f"{port}_vectors"] = vectors
        m.d.comb += [
            vectors.write_enable.eq(self.vector_write.valid),
            vectors.write_address.eq(self.vector_write.payload),
            vectors.write_data.eq(self.values),
            vectors.read_address.eq(address),
            group.eq(vectors.read_data),
        ]

    def _keep_operands(self, m: Module) -> None:
        geometry, write = self._geometry, self.operand_write
        granule = 1 if self._host_writes else geometry.rows
        m.submodules.words = words = Ram(
            self.operands.shape(),
            self._words,
            granularity=granule * len(self.values[0]),
            wanted=self._wanted.get("operands", 1),
        )
        columns = range(0, geometry.columns, granule)
        in_bank = [write.payload.bank == column // geometry.rows for column in columns]
        m.d.comb += [
            words.write_enable.eq(Cat(write.valid & chosen for chosen in in_bank)),
            words.write_address.eq(write.payload.word),
            words.write_data.eq(self.values.as_value().replicate(geometry.banks)),
            words.read_address.eq(self.operand_address),
            self.operands.eq(words.read_data),
        ]
        if self._host_writes:
            element = self.element.payload
            with m.If(self.element.valid):
                m.d.comb += [
                    words.write_enable.eq(Cat(element.column == column for column in columns)),
                    words.write_address.eq(element.word),
                    words.write_data.eq(element.value.replicate(geometry.columns)),
                ]
