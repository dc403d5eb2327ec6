"""What all commands share: errors, logging, options and output."""

import atexit
import gc
import json
import logging
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from depthgen.allocator import keep_freed_memory
from depthgen.errors import DepthgenError

INTERRUPTED = 130

model_option = click.option(
    "--model",
    metavar="NAME_OR_PATH",
    help="builtin, ict, gnm, a Basel .h5, a GNM .npz, a FLAME .pkl or an ICT-FaceKit folder."
    "  [default: DEPTHGEN_MODEL, else builtin]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because the progress bar swaps it to keep messages above itself.
        print(record.getMessage(), file=sys.stderr, flush=True)


class Commands(click.Group):
    """Turns errors into one line, and stops cleanly on Ctrl-C or a scheduler's SIGTERM."""

    def invoke(self, ctx: click.Context) -> Any:
        log = logging.getLogger("depthgen")
        log.handlers, log.propagate = [_Messages()], False
        log.setLevel(logging.INFO)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        keep_freed_memory()
        atexit.register(gc.freeze)  # spares a last search through all that numba or torch imported
        try:
            return super().invoke(ctx)
        except DepthgenError as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            raise click.ClickException("Out of memory. Try fewer --workers.") from error
        except KeyboardInterrupt:
            click.echo("Interrupted. The same command carries on from here.", err=True)
            ctx.exit(INTERRUPTED)


def report(as_json: bool, facts: dict[str, Any], text: str) -> None:
    click.echo(json.dumps(facts, indent=1) if as_json else text)


def table(rows: dict[str, Any]) -> str:
    width = max(map(len, rows))
    return "\n".join(f"{name:<{width}}  {value}" for name, value in rows.items())


def save(path: Path, data: bytes) -> None:
    """A file that is there already outlives a full disk."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not path.is_file():  # a pipe or a device
            path.write_bytes(data)
        else:
            target = path.resolve()
            with TemporaryDirectory(dir=target.parent) as folder:
                Path(folder, "part").write_bytes(data)
                Path(folder, "part").replace(target)
    except OSError as error:
        raise DepthgenError(f"Cannot write {path}: {error.strerror}.") from error
    click.echo(f"Wrote {path}", err=True)
