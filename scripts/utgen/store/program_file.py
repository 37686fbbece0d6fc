"""Between the compiler's classes and `program.json`. No other module knows both."""

from utgen.store import program_schema as schema
from utgen_golden.formats.integer_schema import stored_name
from utgen_golden.integer.model import IntegerModel
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.executable import Constants, Executable, Placed
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.config import Slots
from utgen_hdl.isa.addresses import Address, Counter, Memory, Port, Strides, Term
from utgen_hdl.isa.codes import (
    Action,
    Condition,
    Feed,
    Framing,
    Function,
    Keys,
    Packing,
    Region,
    Scalar,
    Scaling,
    Watch,
    Width,
)
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.header import Capacity, Edition
from utgen_hdl.isa.instructions import Control, Instruction, Note, Work
from utgen_hdl.isa.timing import Overheads
from utgen_hdl.memory_port import ChecksumTable, MemoryPort, Window

PROGRAM_FILE = "program.json"


def to_bytes(design: Design) -> bytes:
    return f"{to_schema(design).model_dump_json(exclude_defaults=True)}\n".encode()


def from_bytes(data: bytes, model: IntegerModel) -> Design:
    return from_schema(schema.Program.model_validate_json(data), model)


def to_schema(design: Design) -> schema.Program:
    executable = design.executable
    code = schema.Code(
        instructions=[_store_instruction(instruction) for instruction in executable.instructions],
        start_cycles=executable.overheads.start,
        control_cycles=executable.overheads.control,
        drain_cycles=executable.overheads.drain,
    )
    return schema.Program(
        format=3,
        rows=design.geometry.rows,
        columns=design.geometry.columns,
        host_encoder=design.host_encoder,
        slots=executable.slots.count,
        requests=executable.slots.requests,
        interleaved=executable.slots.interleaved,
        drafts=executable.slots.drafts,
        guesses=executable.guesses,
        fingerprint=executable.fingerprint,
        has_checksums=executable.has_checksums,
        has_interrupt=executable.has_interrupt,
        has_cycles_high=executable.has_cycles_high,
        has_conversations=executable.has_conversations,
        has_histogram=executable.has_histogram,
        version=executable.edition.version,
        core_fingerprint=executable.edition.fingerprint,
        lacks=list(executable.edition.lacks),
        depths={stored_name(memory): depth for memory, depth in executable.depths.items()},
        tables=[
            schema.Table(memory=stored_name(table.memory), address=table.address, label=table.label)
            for table in executable.tables
        ],
        constants=[schema.Constants(shift=word.shift, epsilon=word.epsilon) for word in executable.constants],
        window=_store_window(executable.window) if executable.window else None,
        ring=executable.ring,
        capacity=schema.Capacity(**executable.capacity._asdict()) if executable.capacity else None,
        code=code if executable.is_exact else None,
    )


def from_schema(stored: schema.Program, model: IntegerModel) -> Design:
    """Where no code is stored, today's for the same lanes stands in, so that cycles can be estimated."""
    geometry = Geometry(stored.rows, stored.columns)
    if code := stored.code:
        instructions = tuple(map(_load_instruction, code.instructions))
        overheads = Overheads(code.start_cycles, code.control_cycles, code.drain_cycles)
    else:
        stand_in = compile_for(model, geometry, stored.host_encoder).executable
        instructions, overheads = stand_in.instructions, stand_in.overheads
    executable = Executable(
        instructions=instructions,
        depths={Memory(memory): depth for memory, depth in stored.depths.items()},
        tables=tuple(Placed(Memory(table.memory), table.address, table.label) for table in stored.tables),
        constants=tuple(Constants(word.shift, word.epsilon) for word in stored.constants),
        overheads=overheads,
        fingerprint=stored.fingerprint,
        window=_load_window(stored.window) if stored.window else None,
        slots=Slots(stored.slots, stored.requests, stored.interleaved, stored.drafts),
        guesses=stored.guesses,
        ring=stored.ring,
        capacity=Capacity(**stored.capacity.model_dump()) if stored.capacity else None,
        has_checksums=stored.has_checksums,
        has_interrupt=stored.has_interrupt,
        has_cycles_high=stored.has_cycles_high,
        has_conversations=stored.has_conversations,
        has_histogram=stored.has_histogram,
        edition=Edition(stored.version, stored.core_fingerprint, tuple(stored.lacks)),
        is_exact=stored.code is not None,
    )
    return Design(model, geometry, stored.host_encoder, executable)


def _store_instruction(instruction: Instruction) -> schema.Work | schema.Control:
    if isinstance(instruction, Control):
        return schema.Control(
            kind="control",
            action=stored_name(instruction.action),
            condition=stored_name(instruction.condition),
            expected=instruction.expected,
            target=instruction.target,
            last_layer=instruction.last_layer,
            delay=instruction.delay,
        )
    return schema.Work(
        kind="work",
        heads=instruction.heads,
        rows=instruction.rows,
        columns=instruction.columns,
        keys=stored_name(instruction.keys),
        feed=stored_name(instruction.feed),
        shares=instruction.shares,
        in_turn=instruction.in_turn,
        tap=instruction.tap,
        swapped=instruction.swapped,
        spilled=instruction.spilled,
        scalar=stored_name(instruction.scalar),
        keeps_mean=instruction.keeps_mean,
        scaling=stored_name(instruction.scaling),
        function=stored_name(instruction.function),
        width=stored_name(instruction.width),
        counted=instruction.counted,
        packing=stored_name(instruction.packing),
        watch=[stored_name(unit) for unit in instruction.watch],
        region=None if instruction.region is None else stored_name(instruction.region),
        addresses={stored_name(port): _store_address(at) for port, at in instruction.addresses.items()},
        delay=instruction.delay,
        rest=instruction.rest,
        together=instruction.together,
        labels=list(instruction.note.labels),
        stage=instruction.note.stage,
        activity=instruction.note.activity,
        products=instruction.note.products,
    )


def _load_instruction(stored: schema.Work | schema.Control) -> Instruction:
    if isinstance(stored, schema.Control):
        return Control(
            action=Action[stored.action.upper()],
            condition=Condition[stored.condition.upper()],
            expected=stored.expected,
            target=stored.target,
            last_layer=stored.last_layer,
            delay=stored.delay,
        )
    return Work(
        heads=stored.heads,
        rows=stored.rows,
        columns=stored.columns,
        keys=Keys[stored.keys.upper()],
        feed=Feed[stored.feed.upper()],
        shares=stored.shares,
        in_turn=stored.in_turn,
        tap=stored.tap,
        swapped=stored.swapped,
        spilled=stored.spilled,
        scalar=Scalar[stored.scalar.upper()],
        keeps_mean=stored.keeps_mean,
        scaling=Scaling[stored.scaling.upper()],
        function=Function[stored.function.upper()],
        width=Width[stored.width.upper()],
        counted=stored.counted,
        packing=Packing[stored.packing.upper()],
        watch=Watch(sum(Watch[unit.upper()].value for unit in stored.watch)),
        region=None if stored.region is None else Region[stored.region.upper()],
        addresses={Port(port): _load_address(address) for port, address in stored.addresses.items()},
        delay=stored.delay,
        rest=stored.rest,
        together=stored.together,
        note=Note(tuple(stored.labels), stored.stage, stored.activity, stored.products),
    )


def _store_address(address: Address) -> schema.Address:
    strides = address.strides
    return schema.Address(
        base=address.base,
        terms=[
            schema.Term(counter=stored_name(term.counter), stride=term.stride, ring=term.ring, tap=term.tap)
            for term in address.terms
        ],
        strides=schema.Strides(head=strides.head, group=strides.group, word=strides.word)
        if strides
        else None,
        framing=stored_name(address.framing),
        variant=address.variant,
    )


def _load_address(stored: schema.Address) -> Address:
    strides = stored.strides
    return Address(
        base=stored.base,
        terms=tuple(Term(Counter(term.counter), term.stride, term.ring, term.tap) for term in stored.terms),
        strides=Strides(strides.head, strides.group, strides.word) if strides else None,
        framing=Framing[stored.framing.upper()],
        variant=stored.variant,
    )


def _store_window(window: Window) -> schema.Window:
    return schema.Window(
        bus_bits=window.port.bus_bits,
        address_bits=window.port.address_bits,
        burst_beats=window.port.burst_beats,
        buffer=window.port.buffer,
        ports=window.port.ports,
        starts={stored_name(memory): start for memory, start in window.starts.items()},
        image_bytes=window.image_bytes,
        bytes=window.bytes,
        checksums={
            stored_name(memory): schema.ChecksumTable(
                base=table.base, shift=table.shift, variant_bits=table.variant_bits, end=table.end
            )
            for memory, table in window.checksums.items()
        },
    )


def _load_window(stored: schema.Window) -> Window:
    return Window(
        port=MemoryPort(
            stored.bus_bits, stored.address_bits, stored.burst_beats, stored.buffer, stored.ports
        ),
        starts={Memory(memory): start for memory, start in stored.starts.items()},
        image_bytes=stored.image_bytes,
        bytes=stored.bytes,
        checksums={
            Memory(memory): ChecksumTable(table.base, table.shift, table.variant_bits, table.end)
            for memory, table in stored.checksums.items()
        },
    )
