"""What the commands of both packages share: errors, logging, options, progress and output."""

import atexit
import gc
import json
import logging
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import click

from depthgen._runtime.process import keep_freed_memory
from depthgen._runtime.text import show_bytes, show_seconds
from depthgen.errors import DepthgenError, redact

__all__ = [
    "Command",
    "Commands",
    "json_option",
    "model_option",
    "progress",
    "report",
    "setting",
    "show_bytes",
    "show_seconds",
    "stated",
    "table",
]

Command = TypeVar("Command", bound=Callable[..., Any])
INTERRUPTED = 130
_NO_MEMORY = "(?i)out of memory|allocate memory"

model_option = click.option(
    "--model",
    metavar="NAME_OR_PATH",
    help="builtin, ict, gnm, a Basel .h5, a GNM .npz, a FLAME .pkl or an ICT-FaceKit folder."
    "  [default: DEPTHGEN_MODEL, else builtin]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


class _Setting(click.Option):
    """An option whose help and default are those of a settings field, looked up only for --help."""

    def __init__(self, *names: Any, owner: Callable[[], Any], **options: Any) -> None:
        super().__init__(*names, default=None, **options)
        self._owner = owner

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        field = self._owner().model_fields[self.name]
        self.help = f"{field.description}."
        if self.show_default is not False and isinstance(field.default, int | float | str):
            self.help += f"  [default: {str(field.default).lower().removesuffix('.0')}]"
        return super().get_help_record(ctx)


def setting(
    owner: Callable[[], Any], name: str, kind: Any = None, **options: Any
) -> Callable[[Command], Command]:
    """An option for a field of the settings class `owner()`. Left out, its value is None."""
    return click.option(name, cls=_Setting, owner=owner, type=kind, **options)


def stated(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because the progress bar swaps it to keep messages above itself.
        print(redact(record.getMessage()), file=sys.stderr, flush=True)


class Commands(click.Group):
    """Turns errors into one line, and stops cleanly on Ctrl-C or a scheduler's SIGTERM."""

    def __init__(self, *names: Any, **options: Any) -> None:
        super().__init__(*names, **options)
        self.context_settings.update(help_option_names=["-h", "--help"], max_content_width=100)

    def invoke(self, ctx: click.Context) -> Any:
        log = logging.getLogger("depthgen")
        log.handlers, log.propagate = [_Messages()], False
        log.setLevel(logging.INFO)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        keep_freed_memory()
        gc.set_threshold(50_000)  # importing numba and torch makes many objects, and no garbage
        atexit.register(gc.freeze)  # spares a last search through all that numba or torch imported
        try:
            return super().invoke(ctx)
        except DepthgenError as error:
            raise click.ClickException(str(error)) from error
        except (MemoryError, RuntimeError) as error:  # torch raises the second
            if not isinstance(error, MemoryError) and not re.search(_NO_MEMORY, str(error)):
                raise
            advice = "Try fewer --workers, or in training a smaller --batch-size or fewer people."
            raise click.ClickException(f"Out of memory. {advice}") from error
        except KeyboardInterrupt:
            click.echo("Interrupted. The same command carries on from here.", err=True)
            ctx.exit(INTERRUPTED)


def report(as_json: bool, result: object, text: str) -> None:
    click.echo(json.dumps(result, indent=1) if as_json else text)


def table(rows: dict[str, Any]) -> str:
    width = max(map(len, rows))
    return "\n".join(f"{name:<{width}}  {value}" for name, value in rows.items())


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
