"""What a core's registers should hold after a request, by the integer model."""

from collections.abc import Mapping, Sequence
from itertools import chain

from utgen_golden.integer.machine import Record
from utgen_golden.integer.model import PORT_CERTAIN
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_hdl.compiler.design import Design
from utgen_hdl.config import Config
from utgen_hdl.perf.estimate import estimate
from utgen_hdl.rtl.host import registers
from utgen_tb.host.processor import Host


def expected_registers(design: Design, ids: Sequence[int], settings: Settings) -> dict[str, list[int]]:
    """What the registers and windows of these names hold after the request."""
    records: list[Record] = []
    [reply] = design.model.decode([ids], settings, records.append)
    return registers_after(design, settings, reply, records)


def registers_after(
    design: Design, settings: Settings, reply: Reply, records: Sequence[Record]
) -> dict[str, list[int]]:
    """The same, once the integer model has been run."""
    on_chip = {label for labels in design.tensors for label in labels}
    newest = {record.operation.label: record.values[-1].tolist() for record in records}
    shown = {work.region: work.note.labels[-1] for work in design.executable.work if work.region is not None}
    beats = zip(reply.tokens, (round(share * PORT_CERTAIN) for share in reply.probabilities), strict=True)
    is_wide = design.config.is_wide
    replayed = estimate(design, reply, settings)
    return {
        **cycle_registers(replayed.cycles),
        "passes": [replayed.passes],
        "guesses_kept": [replayed.guesses_kept],
        # The replay does not know what early steps make of a wrong guess.
        **({"guesses": [replayed.guesses]} if design.model.decoder.max_steps == 1 else {}),
        "reply": [*chain(*beats)] if is_wide else [probability << 16 | token for token, probability in beats],
        "reply_steps": reply.steps,
        "tokens": [len(reply.tokens)],
        "steps": [sum(reply.steps)],
        "saturations": [
            sum(int(record.saturated.sum()) for record in records if record.operation.label in on_chip)
        ],
        **{region.name.lower(): newest[label] for region, label in shown.items()},
    }


def cycle_registers(cycles: int) -> dict[str, list[int]]:
    high, low = divmod(cycles, 1 << 32)
    return {"cycles": [low], "cycles_high": [high]}


async def expect_registers(host: Host, config: Config, expected: Mapping[str, list[int]]) -> None:
    """Words that `expected` leaves out at a window's end must be 0, or lie past a general core's model."""
    vectors = registers.vector_windows(config).values()
    for register in registers.register_map(config):
        if register.name in expected:
            wanted = [word % 2**32 for word in expected[register.name]]
            words = len(wanted) if config.capacity and register in vectors else register.words
            found = [await host.read(register, index) for index in range(words)]
            assert found == wanted + [0] * (len(found) - len(wanted)), f"{register.name} differs"
