"""How much of a core the benches reach: Verilator's lines and toggles, and the functional bins."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from utgen_golden.support.errors import CheckFailed
from utgen_tb.core import bins
from utgen_tb.signoff.fixture import Fixture
from utgen_tb.signoff.waivers import reason_to_waive
from utgen_tb.tools import toolchain

LEAST_LINES = 0.95  # of a user's core, whose shape has no waivers. A small core must run them all.


@dataclass(frozen=True)
class Share:
    hit: int
    total: int

    def __add__(self, other: "Share") -> "Share":
        return Share(self.hit + other.hit, self.total + other.total)

    def __str__(self) -> str:
        return f"{self.hit:,} of {self.total:,} ({self.hit / max(self.total, 1):.1%})"


@dataclass(frozen=True)
class Coverage:
    """`lines` counts Verilator's points: each block of statements, each arm of a case, each way of a branch.

    `toggles` counts each rise and fall of a bit of a narrow signal. `missed_lines` has line numbers by file,
    and `waivers` counts the `waived_lines` by their reasons.
    """

    lines: Share
    waived_lines: int
    toggles: Share
    bins: Share
    missed_lines: dict[str, list[int]]
    missed_bins: list[str]
    waivers: dict[str, int]

    def __add__(self, other: "Coverage") -> "Coverage":
        """Of two cores, whose files have other names."""
        return Coverage(
            self.lines + other.lines,
            self.waived_lines + other.waived_lines,
            self.toggles + other.toggles,
            self.bins + other.bins,
            self.missed_lines | other.missed_lines,
            self.missed_bins + other.missed_bins,
            dict(Counter(self.waivers) + Counter(other.waivers)),
        )


def measure_coverage(fixture: Fixture, seed: int = 0) -> Coverage:
    """Raises `CheckFailed` if a test fails."""
    hits, hit_bins = defaultdict[str, bool](bool), set[str]()
    with toolchain.scratch({}) as folder:
        for suite in fixture.suites:
            checked = fixture.check(suite, seed=seed, coverage=folder / "counts", optimization=1)
            if failures := checked.simulation.failures:
                raise CheckFailed("\n".join(failures))
            hit_bins.update(checked.bins)
            counts = (folder / "counts").read_text(errors="replace")
            for point, count in re.findall(r"^C '(.*)' (\d+)$", counts, re.MULTILINE):
                hits[point] |= count != "0"

    text = {name: fixture.contents[name].decode(errors="replace").splitlines() for name in fixture.sources}
    lines, toggles, waived, missed_lines = [], [], Counter[str](), defaultdict(set)
    for point, hit in hits.items():
        fields = dict(field.split("\x02", 1) for field in point.split("\x01")[1:])
        if fields["page"].startswith("v_toggle"):
            toggles.append(hit)
        elif not hit and (reason := reason_to_waive(fields["f"], text[fields["f"]][int(fields["l"]) - 1])):
            waived[reason] += 1
        else:
            lines.append(hit)
            if not hit:
                missed_lines[fields["f"]].add(int(fields["l"]))

    wanted = bins.possible(*(suite.design for suite in fixture.suites))
    missed_bins = [name for name in wanted if name not in hit_bins]
    return Coverage(
        lines=Share(sum(lines), len(lines)),
        waived_lines=waived.total(),
        toggles=Share(sum(toggles), len(toggles)),
        bins=Share(len(wanted) - len(missed_bins), len(wanted)),
        missed_lines={file: sorted(numbers) for file, numbers in sorted(missed_lines.items())},
        missed_bins=missed_bins,
        waivers=dict(waived),
    )
