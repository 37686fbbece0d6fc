"""The compiler's passes in their order, and the choice of the lanes' arrangement."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial

from utgen_golden.integer.model import IntegerModel
from utgen_golden.ir.fused import Fused
from utgen_golden.ir.program import Side
from utgen_golden.ir.values import Value
from utgen_golden.numbers import COUNT_CUTOFF_BITS, MASS_CUTOFF_BITS, WEIGHT_BITS, Formats
from utgen_golden.passes.followers import with_followers
from utgen_golden.support.errors import InputError, flag
from utgen_hdl.compiler.attention import Attention, plan_attentions
from utgen_hdl.compiler.capacity import DEFAULT_WIDTH, Sizes, capacity_for, grown_to_fit, require_room
from utgen_hdl.compiler.design import Design, can_have_slots
from utgen_hdl.compiler.drafts import can_draft, slots_served, spare_slots
from utgen_hdl.compiler.emitter import Emitter, Lowered
from utgen_hdl.compiler.executable import Executable
from utgen_hdl.compiler.fingerprint import edition, fingerprint
from utgen_hdl.compiler.hazards import check_hazards
from utgen_hdl.compiler.keeping import Keeping
from utgen_hdl.compiler.layout import Layout, lines_up, most_keys, ring_positions, weight_words
from utgen_hdl.compiler.liveness import Activations
from utgen_hdl.compiler.lowering import Lowering
from utgen_hdl.compiler.rolling import roll_layers
from utgen_hdl.compiler.schedule import schedule
from utgen_hdl.compiler.selection import Selector
from utgen_hdl.compiler.spilling import Spiller
from utgen_hdl.compiler.window import move_to_window
from utgen_hdl.config import MOST_SLOTS, NEW_EDITION, Config, Slots
from utgen_hdl.isa.addresses import Memory, Port
from utgen_hdl.isa.effects import Effects
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.header import Capacity
from utgen_hdl.isa.timing import Timing
from utgen_hdl.memory_port import MemoryPort
from utgen_hdl.perf.estimate import Workload, replay

MOST_LANES = 4096
MOST_DEFAULT_SLOTS = 8
MOST_MEMORY_BITS = 1 << 34  # in any one memory: 2.1 billion weights
MOST_IMAGE_BYTES = 1 << 33
LEAST_IDS_FOR_A_HISTOGRAM = 4096  # With fewer, sweeping its bins takes as long as it saves.
WORTHWHILE = 0.97  # More rows mean a wider vector stage, so they must save at least 3% of the cycles.
WORTHWHILE_ON_A_BUS = 0.997  # There, only a few percent are left to gain, and memory costs more than logic.
_TYPICAL_SOURCE = 256  # positions, where the encoder is most of a model


def require_counts(lanes: int | None, slots: int | None) -> None:
    for name, count, most in (("lanes", lanes, MOST_LANES), ("slots", slots, MOST_SLOTS)):
        if count is not None and count not in range(1, most + 1):
            raise InputError(f"{flag(name)} is {count}; give 1 to {most}")


def compile_model(
    model: IntegerModel,
    lanes: int | None = None,
    encoder: str = "chip",
    port: MemoryPort | None = None,
    slots: int | None = 1,
    general: Sizes | None = None,
) -> Design:
    """Arrange `lanes` multipliers in the way that suits the model best. A `port` leads to external memory.

    Where `lanes` or `slots` is None, it takes what suits the model and the port. The design is for a new
    `general` core, if its sizes are given. If the model has followers, the core drafts wherever that pays.
    """
    if encoder not in ("chip", "host"):
        raise InputError(f"--encoder is {encoder!r}; give 'chip' or 'host'")
    if encoder == "host" and model.encoder is None:
        raise InputError("the model has no encoder for a host to run; leave out --encoder host")
    if encoder == "host" and model.options.is_all_encoder:
        raise InputError("the encoder is most of this model, and stays on the core; leave out --encoder host")
    if port is None and model.options.speech:
        raise InputError("a speech model's frames lie in external memory; leave out --memory chip")
    require_counts(lanes, slots)
    lanes = default_lanes(model, port) if lanes is None else lanes
    slots = default_slots(model, lanes, port) if slots is None else slots
    if general and lanes & lanes - 1:
        raise InputError(
            f"--lanes is {lanes}; a general core, which takes any --weight-bits, needs a power of two"
        )

    guesses = spare_slots(slots, lanes, WEIGHT_BITS, port) if model.followers else 0

    def arranged(geometry: Geometry) -> Design:
        capacity = None
        if general and port:
            sizes = replace(general, max_width=general.max_width or max(DEFAULT_WIDTH, model.width))
            capacity = capacity_for(sizes, geometry, slots, port, guesses)
        return _unchecked(model, geometry, encoder == "host", port, slots, capacity)

    length = _TYPICAL_SOURCE if model.options.is_all_encoder else 8
    typical = Workload.uniform(model, length=length, tokens=8, steps=3)
    best, *others = map(arranged, arrangements(model, int(lanes)))
    cycles = cache(lambda design: replay(design, typical).cycles)
    for design in others:
        if cycles(design) < (WORTHWHILE if port is None else WORTHWHILE_ON_A_BUS) * cycles(best):
            best = design
    return _sealed(grown_to_fit(best, general) if general else best)


def compile_for(
    model: IntegerModel,
    geometry: Geometry,
    host_encoder: bool = False,
    port: MemoryPort | None = None,
    slots: int = 1,
    capacity: Capacity | None = None,
) -> Design:
    """With a `capacity`, for the general core that has it."""
    return _sealed(_unchecked(model, geometry, host_encoder, port, slots, capacity))


def arrangements(model: IntegerModel, lanes: int) -> list[Geometry]:
    """Those in which every matrix whose weights are codes can be stored so."""
    if model.formats.has_codes and lanes & lanes - 1:
        raise InputError(
            f"--lanes is {lanes}; --weight-bits {model.formats.weight_bits} needs a power of two"
        )
    coded = [operation for operation in model.program if operation.is_coded(model.formats)]
    return [
        geometry
        for geometry in Geometry.choices(lanes)
        if all(lines_up(operation, geometry) for operation in coded)
    ]


def default_lanes(model: IntegerModel, port: MemoryPort | None = None) -> int:
    """About one for each element of the width, and at most 64, or four for each byte of a wide bus."""
    if port is not None and port.read_bytes > 16 and model.width >= 4 * port.read_bytes:
        return 4 * port.read_bytes
    return 64 if model.width >= 64 else 32 if model.width >= 32 else 16 if model.width >= 8 else 4


def default_slots(model: IntegerModel, lanes: int, port: MemoryPort | None) -> int:
    if port is None or not can_have_slots(model):
        return 1
    return min(max(slots_served(lanes, model.formats.weight_bits, port), 1), MOST_DEFAULT_SLOTS)


def require_buildable(design: Design) -> None:
    """Any design can be costed, but only one whose images a computer can hold is written."""
    if design.window is not None and design.window.image_bytes > MOST_IMAGE_BYTES:
        raise InputError(
            f"the image would take {design.window.image_bytes >> 20:,} MiB, and the limit is "
            f"{MOST_IMAGE_BYTES >> 20:,} MiB; give --weight-bits 4, or see its cost with `utgen info`"
        )
    for memory in design.memories:
        if memory.width * memory.depth > MOST_MEMORY_BITS:
            raise InputError(
                f"the {memory.name} memory would hold {memory.width * memory.depth >> 23} MiB, and the "
                f"limit is {MOST_MEMORY_BITS >> 23} MiB; lower --context, --lanes, or the model's size"
            )


def _unchecked(
    model: IntegerModel,
    geometry: Geometry,
    host_encoder: bool,
    port: MemoryPort | None,
    count: int,
    capacity: Capacity | None,
) -> Design:
    if count > 1 and not (capacity or can_have_slots(model)):
        raise InputError(
            f"--slots is {count}, but a model with halting, a coda and no encoder can have only one, since a "
            "position that halts early would overtake those that it attends to; give --slots 1"
        )
    room = capacity.resident_words * geometry.lanes if capacity else (port and port.buffer) or 0
    guesses = _guesses(model, geometry, port, count, room) if not capacity or capacity.guesses else 0
    if not guesses:
        model = with_followers(model, None)
    program, formats = model.program, model.formats
    # A host writes the encoder's output straight to the operands, which it can do only while nothing runs.
    is_alone = host_encoder or (program.options.is_all_encoder and not capacity)
    slots = Slots(
        count,
        requests=1 if is_alone else count,
        interleaved=count > 1 and port is not None,
        drafts=(capacity.guesses if capacity else guesses) > 0,
    )
    if capacity and port:
        timing = Config.general(geometry, slots, port, capacity, NEW_EDITION).timing
    else:
        timing = _own_timing(model, geometry, slots)
    has_histogram = port is not None and (capacity is not None or _wants_histogram(model))
    lowering = partial(Lowering, slots=slots, has_histogram=has_histogram)
    keys = most_keys(program, ring_positions(program, geometry, slots))
    attentions = plan_attentions(program, geometry, keys, slots, capacity) if port else {}
    lowered, spills = _lowered(model, geometry, host_encoder, lowering, attentions, room if port else None)
    layout = Layout(program, geometry, spills, slots)
    activations = Activations(lowered, geometry, layout.most_keys, slots)
    selector = Selector(program, formats, layout, activations, has_histogram=has_histogram)
    instructions = roll_layers([selector.select(item) for item in lowered.items], lowered.layers)
    effects = Effects(geometry, timing, model.group_size, formats.dynamic)
    instructions = schedule(instructions, effects, slots=count)
    depths = {**layout.depths, **activations.depths, Memory.CONSTANTS: len(selector.constants)}
    depths.setdefault(Memory.BIASES, 1)
    tables, constants = tuple(layout.tables), tuple(selector.constants)
    executable = Executable(
        tuple(instructions),
        depths,
        tables,
        constants,
        timing.overheads,
        slots=slots,
        ring=layout.ring,
        capacity=capacity,
        has_histogram=has_histogram,
        guesses=guesses,
        has_checksums=True,
        has_conversations=True,
    )
    design = Design(model, geometry, host_encoder, executable)
    return move_to_window(design, port) if port else design


def _wants_histogram(model: IntegerModel) -> bool:
    """Whether bisecting for top-k and top-p would read over a hundredth as much as a token's weights are."""
    formats, probes = model.formats, COUNT_CUTOFF_BITS + MASS_CUTOFF_BITS + 1
    weights = sum(operation.weight.size for operation in model.decoder if operation.weight)
    is_costly = 100 * probes * model.vocabulary * formats.activation_bits > weights * formats.weight_bits
    return is_costly and model.vocabulary >= LEAST_IDS_FOR_A_HISTOGRAM


def _guesses(model: IntegerModel, geometry: Geometry, port: MemoryPort | None, slots: int, room: int) -> int:
    """The bus is no limit for a block that has `room` on chip."""
    is_streamed = _block_bytes(model.decoder, geometry, model.formats) > room
    if model.followers and is_streamed and can_draft(model):
        return spare_slots(slots, geometry.lanes, model.formats.weight_bits, port)
    return 0


def _own_timing(model: IntegerModel, geometry: Geometry, slots: Slots) -> Timing:
    rule = model.options.halting
    return Timing.of(
        geometry,
        model.formats,
        slots=slots.count,
        drafts=slots.drafts,
        vocabulary=model.vocabulary,
        centred=model.options.norm == "layer",
        survival=rule is not None and rule.rule == "survival",
    )


def _lowered(
    model: IntegerModel,
    geometry: Geometry,
    host_encoder: bool,
    lowering: Callable[[Emitter], Lowering],
    attentions: Mapping[Value, Attention],
    room: int | None,
) -> tuple[Lowered, Keeping | None]:
    """With external memory, a block stays on chip if it has `room` there, in bytes.

    What must go to external memory shows only in the program as it would be on chip.
    """
    program = model.program
    first = lowering(Emitter(program))
    on_chip = first.request(host_encoder)
    if room is None:
        return on_chip, None
    spills = Keeping(on_chip, first.slots)
    resident = [side for side in program.sides if 0 < _block_bytes(side, geometry, model.formats) <= room]
    spiller = Spiller(program, spills, attentions, resident, host_encoder)
    return lowering(spiller).request(host_encoder), spills


def _block_bytes(side: Side[Fused], geometry: Geometry, formats: Formats) -> int:
    products = (operation for operation in side.step if operation.weight)
    words = (weight_words(operation, formats, geometry)[Port.MATRIX] for operation in products)
    return sum(words) * geometry.lanes


def _sealed(design: Design) -> Design:
    model, executable = design.model, design.executable
    if design.capacity:
        require_room(design)
        executable = replace(executable, edition=edition(design.geometry, design.slots, design.capacity))
    check_hazards(design.config)
    return replace(
        design, executable=replace(executable, fingerprint=fingerprint(model, design.geometry, executable))
    )
