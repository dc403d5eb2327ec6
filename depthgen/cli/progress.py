"""A progress bar on a terminal, and plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from depthgen.units import show_seconds

_LINE_EVERY_S = 10


class _Meter:
    def __init__(self, verb: str, stack: ExitStack) -> None:
        self._verb, self._stack = verb, stack
        self._bar: Any = None
        self._start: tuple[float, int] | None = None
        self._last_line, self._done = -float("inf"), 0

    def update(self, done: int, total: int, note: str = "") -> None:
        now = time.monotonic()
        if self._start is None or done < self._done:  # a command may have several stages
            self._start = now, done
        self._done = done
        status = f"{done:,} of {total:,} samples"
        if done > self._start[1]:
            rate = (done - self._start[1]) / max(now - self._start[0], 1e-6)
            status += f", {rate:,.0f} a second, {show_seconds((total - done) / rate)} left"
        status += f", {note}" * bool(note)
        if sys.stderr.isatty() or self._bar:
            self._bar = self._bar or self._open_bar()
            self._bar.update(self._bar.task_ids[0], completed=done, total=total, status=status)
        elif done > self._start[1] and (done == total or now > self._last_line + _LINE_EVERY_S):
            self._last_line = now
            print(f"{self._verb}: {status}", file=sys.stderr, flush=True)

    def _open_bar(self) -> Any:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, SpinnerColumn

        columns = SpinnerColumn(), self._verb, BarColumn(None), "{task.fields[status]}"
        bar = Progress(*columns, console=Console(stderr=True), redirect_stdout=False)
        bar.add_task(self._verb, status="")
        return self._stack.enter_context(bar)


@contextmanager
def progress(verb: str) -> Iterator[Callable[..., None]]:
    """Yields a function of the samples done, their total and perhaps a note."""
    with ExitStack() as stack:
        yield _Meter(verb, stack).update
