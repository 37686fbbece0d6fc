"""What a core's registers should hold after a request, by the integer model."""

from collections.abc import Mapping, Sequence

from utgen_golden.integer.model import PORT_CERTAIN
from utgen_golden.integer.machine import Record
from utgen_golden.model.settings import Settings
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.estimate import estimate
from utgen_hdl.compiler.program import Work
from utgen_hdl.host import registers
from utgen_hdl.host.profile import Profile
from utgen_tb.host.processor import Host


def expected_registers(design: Design, ids: Sequence[int], settings: Settings) -> dict[str, list[int]]:
    """What the registers and windows of these names hold after the request."""
    records: list[Record] = []
    [reply] = design.model.decode([ids], settings, records.append)
    work = [each for each in design.program.instructions if isinstance(each, Work)]
    on_chip = {each.operation.name for each in work}
    newest = {record.operation.name: record.values[-1].tolist() for record in records}
    beats = zip(reply.tokens, reply.probabilities, strict=True)
    return {
        "reply": [round(probability * PORT_CERTAIN) << 16 | token for token, probability in beats],
        "reply_steps": reply.steps,
        "tokens": [len(reply.tokens)],
        "steps": [sum(reply.steps)],
        "cycles": [estimate(design, reply, settings).cycles],
        "saturations": [sum(int(each.saturated.sum()) for each in records if each.operation.name in on_chip)],
        **{each.region.name.lower(): newest[each.operation.name] for each in work if each.region is not None},
    }


async def expect_registers(host: Host, profile: Profile, expected: Mapping[str, list[int]]) -> None:
    """Words that `expected` leaves out at a window's end must be 0."""
    for register in registers.register_map(profile):
        if register.name in expected:
            found = [await host.read(register, index) for index in range(register.words)]
            wanted = [word % 2**32 for word in expected[register.name]]
            assert found == wanted + [0] * (len(found) - len(wanted)), f"{register.name} differs"
