"""The tensors between operations: words for the matrix engine, and groups for the vector stage."""

from collections.abc import Mapping

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.timing import ACTIVATION_WRITE_LATENCY
from utgen_hdl.rtl.layouts import counter, elements, host_element
from utgen_hdl.rtl.memory.ram import Ram
from utgen_hdl.rtl.pipeline import flow
from utgen_hdl.rtl.ports import Ports


class ActivationStore(wiring.Component):
    """A write can be read in the next cycle, and a read takes 1.

    `values` goes to a group of the vectors, to a bank of a word of the operands, or to both. With
    `host_writes`, `element` writes one column of a word, in cycles when nothing else is written.
    """

    latency = Ram.latency
    write_latency = ACTIVATION_WRITE_LATENCY

    values: data.View
    vector_write: Ports
    operand_write: Ports
    element: Ports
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
        self._geometry, self._words, self._groups, self._host_writes = geometry, words, groups, host_writes
        self._wanted = wanted or {}
        element = host_element(words, geometry.columns, bits)
        super().__init__(
            {
                "values": In(elements(geometry.rows, bits)),
                "vector_write": In(flow(counter(groups))),
                "operand_write": In(
                    flow(data.StructLayout({"word": counter(words), "bank": counter(geometry.banks)}))
                ),
                **({"element": In(flow(element))} if host_writes else {}),
                "operand_address": In(counter(words)),
                **dict.fromkeys(("source_address", "residual_address"), In(counter(groups))),
                "operands": Out(elements(geometry.columns, bits)),
                **dict.fromkeys(("source", "residual"), Out(elements(geometry.rows, bits))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        geometry, write = self._geometry, self.operand_write
        for port in ("source", "residual"):  # A copy for each, so that every RAM has one read port.
            m.submodules[f"{port}_vectors"] = vectors = Ram(
                self.values.shape(), self._groups, wanted=self._wanted.get(port, 1)
            )
            m.d.comb += [
                vectors.write_enable.eq(self.vector_write.valid),
                vectors.write_address.eq(self.vector_write.payload),
                vectors.write_data.eq(self.values),
                vectors.read_address.eq(getattr(self, f"{port}_address")),
                getattr(self, port).eq(vectors.read_data),
            ]

        granule = 1 if self._host_writes else geometry.rows
        m.submodules.words = words = Ram(
            self.operands.shape(),
            self._words,
            granularity=granule * len(self.values[0]),
            wanted=self._wanted.get("operands", 1),
        )
        columns = range(0, geometry.columns, granule)
        m.d.comb += [
            words.write_enable.eq(
                Cat(write.valid & (write.payload.bank == each // geometry.rows) for each in columns)
            ),
            words.write_address.eq(write.payload.word),
            words.write_data.eq(self.values.as_value().replicate(geometry.banks)),
            words.read_address.eq(self.operand_address),
            self.operands.eq(words.read_data),
        ]
        if self._host_writes:
            element = self.element.payload
            with m.If(self.element.valid):
                m.d.comb += [
                    words.write_enable.eq(Cat(element.column == each for each in columns)),
                    words.write_address.eq(element.word),
                    words.write_data.eq(element.value.replicate(geometry.columns)),
                ]
        return m
