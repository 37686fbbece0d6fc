"""The pipeline's timetable, put together from the latencies that the units declare.

The engine is wired by it, the delays come from it, and each unit's bench holds the unit to its own part.
"""

from dataclasses import dataclass

from utgen_golden.model.options import Options
from utgen_golden.numbers import Formats
from utgen_hdl.compiler.executable import Overheads
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.rtl.compute.attention_engine import AttentionEngine
from utgen_hdl.rtl.compute.exponent_unit import ExponentUnit
from utgen_hdl.rtl.compute.halting_unit import HaltingUnit
from utgen_hdl.rtl.compute.matrix_engine import MatrixEngine
from utgen_hdl.rtl.compute.norm_unit import NormUnit
from utgen_hdl.rtl.compute.peak_unit import PeakUnit
from utgen_hdl.rtl.compute.vector_stage import VectorStage
from utgen_hdl.rtl.control.instruction_decoder import InstructionDecoder
from utgen_hdl.rtl.control.receiver import Receiver
from utgen_hdl.rtl.control.sequencer import Sequencer
from utgen_hdl.rtl.control.slot_context import picking_latency
from utgen_hdl.rtl.memory.activation_store import ActivationStore
from utgen_hdl.rtl.memory.key_value_buffer import KeyValueBuffer
from utgen_hdl.rtl.memory.ram import Ram
from utgen_hdl.rtl.sampling.reorder_buffer import ReorderBuffer
from utgen_hdl.rtl.sampling.softmax_unit import SoftmaxUnit
from utgen_hdl.rtl.sampling.transmitter import Transmitter
from utgen_hdl.slots import ONE_SLOT, Slots


@dataclass(frozen=True)
class Timing:
    # In cycles from a beat:
    address: int  # the matrix and the operand are read
    vector_address: int  # A pass reads this late, so it waits for the vector stage and not for the lanes.
    command: int  # the vector stage takes its operands and its scalars
    result: int
    # From a result until it, or what is found from the last one, can be used:
    activation: int
    cache: int
    exponent: int
    peak: int
    moments: int
    maximum: int
    reciprocal: int
    step_weight: int
    halting: int  # until the position's record has been written and read again
    best: int
    target: int  # the sum of the powers, times the random draw
    drawn: int
    reply: int
    last: int  # from the token to whether it ends the reply
    overheads: Overheads

    @classmethod
    def of(
        cls, geometry: Geometry, formats: Formats, options: Options, vocabulary: int, slots: Slots = ONE_SLOT
    ) -> "Timing":
        rows, survival = geometry.rows, options.halting is not None and options.halting.rule == "survival"
        address = picking_latency(slots) + InstructionDecoder.latency
        sums = address + Ram.latency + MatrixEngine.latency_of(geometry, formats)
        command = sums - VectorStage.sums_late
        result, reply = command + VectorStage.latency, SoftmaxUnit.latency + Transmitter.latency
        return cls(
            address=address,
            vector_address=command - Ram.latency,
            command=command,
            result=result,
            activation=ActivationStore.write_latency,
            cache=KeyValueBuffer.write_latency,
            exponent=ExponentUnit.latency,
            peak=PeakUnit.latency_of(rows),
            moments=NormUnit.latency_of(rows, centred=options.norm == "layer"),
            maximum=AttentionEngine.maximum_latency(rows),
            reciprocal=AttentionEngine.reciprocal_latency(rows),
            step_weight=HaltingUnit.gate_latency(survival=survival),
            halting=HaltingUnit.latency_of(survival=survival),
            best=SoftmaxUnit.best_latency(rows),
            target=SoftmaxUnit.target_latency(vocabulary),
            drawn=SoftmaxUnit.draw_latency(rows),
            reply=reply,
            last=Transmitter.latency,
            overheads=Overheads(
                Receiver.latency,
                Sequencer.control_cycles,
                result + reply + slots.several * ReorderBuffer.latency,
            ),
        )
