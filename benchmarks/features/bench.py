"""Collects the rows, and ranks them by their gap."""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import Timing, process
from depthgen import Recipe
from depthgen._runtime.text import show_bytes

GOAL = 30  # times a peer
_FEW = 50


class Against(NamedTuple):
    name: str
    seconds: float
    is_peer: bool = False  # else a floor: work that the job cannot do without


def importing(modules, work=None, seconds=0):
    """The floor of a short command: Python's start with these modules, and perhaps some work."""
    name = f"importing {re.sub(r'[.][a-z_]+', '', modules)}"
    seconds += min(process(sys.executable, "-c", f"import {modules}").seconds for _ in range(2))
    return Against(f"{work} and {name}" if work else name.capitalize(), seconds)


class Row(NamedTuple):
    job: str
    command: Timing | None
    python: Timing | None
    against: Against

    @property
    def slower(self):
        return max(took.seconds for took in (self.command, self.python) if took)

    @property
    def gap(self):
        return self.slower / self.against.seconds * (GOAL if self.against.is_peer else 1)

    def __str__(self):
        both, against = (self.command, self.python), self.against
        lead = f", {against.seconds / self.slower:.1f}x" * against.is_peer
        cells = [self.job, *(f"{took.seconds:.3g}" if took else "" for took in both)]
        cells += [show_bytes(max(took.peak_bytes for took in both if took))]
        cells += [f"{against.name}: {against.seconds:.3g}{lead}", f"{self.gap:.1f}"]
        return f"| {' | '.join(cells)} |"


@dataclass
class Bench:
    folder: Path
    models: list[str]  # the first is the one that most jobs use
    seed: int
    share: float
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def recipe(self, **fields):
        """With the run's seed, and its share of the people if there are many."""
        if fields["ids"] > _FEW:
            fields["ids"] = max(round(fields["ids"] * self.share), 3)
        return Recipe(**fields, seed=self.seed)

    def add(self, job, against, command=None, python=None):
        self.rows.append(Row(job, command, python, against))
        print(self.rows[-1], file=sys.stderr, flush=True)

    def table(self):
        head = [
            "| Job | Command, s | Python, s | Memory | Peer or floor, s | Gap |",
            "|---" * 6 + "|",
        ]
        ranked = sorted(self.rows, key=lambda row: -row.gap)
        return "\n".join([*head, *map(str, ranked), "", *self.notes])
