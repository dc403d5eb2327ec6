"""Options that several commands share. Each is a key of `Config`, or an argument of the API."""

from collections.abc import Callable
from typing import Any

import click

import recognition
from depthgen.cli.console import Command, setting


def key(name: str, kind: Any = None, **options: Any) -> Callable[[Command], Command]:
    return setting(lambda: recognition.Config, name, kind, **options)


def choice(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


out = click.option("--out", required=True, metavar="FOLDER", help="The new run's folder.")
validate = click.option("--validate", metavar="DATA", help="Log rank-1 on this as it goes.")
scaling = key("--scaling", choice("aligned", "metric", "led3d"))
camera = together(
    key("--sensor", metavar="NAME_OR_FILE", show_default=False),
    key("--focal-px", float),
    key("--depth-unit-mm", float),
)
captures = together(camera, key("--detector", metavar="FILE"))
decision = together(
    click.option(
        "--false-accept",
        type=float,
        metavar="RATE",
        help=f"How often a stranger may get a name.  [default: {recognition.DEFAULT_FALSE_ACCEPT}]",
    ),
    click.option("--threshold", type=float, help="Your own least score, in place of that."),
)
data = together(
    captures,
    key("--clutter/--no-clutter"),
    key("--model", metavar="NAME_OR_PATH"),
    key("--second-visits", metavar="FILE"),
    key("--split", metavar="FILE"),
    key("--every", int),
    key("--seed", int),
)
training = together(
    click.option("--config", metavar="FILE", help="A TOML file of settings. Options override it."),
    key("--preset", choice("quick", "paper", "resnet80")),
    # The preset decides these.
    key("--epochs", int, show_default=False),
    key("--samples", int),
    key("--batch-size", int, show_default=False),
    key("--learning-rate", float, show_default=False),
    click.option(
        "--workers", type=click.IntRange(0, 256), help="Loader processes.  [default: none on a CPU]"
    ),
)
models = together(
    click.option("--depth-model", metavar="RUN", help="A depth network."),
    click.option(
        "--rgb-model",
        metavar="RUN_OR_ONNX",
        help="A run, a file, sface or hf://OWNER/REPO/FILE.onnx.",
    ),
    key("--rgb-range", choice("0..255", "0..1", "-1..1")),
)
