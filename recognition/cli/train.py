"""The commands that train: `pretrain`, `finetune`, `fuse train` and `study`."""

from collections.abc import Callable
from typing import Any

import click

import recognition
from depthgen.cli.console import json_option, progress, report
from recognition.cli import options
from recognition.cli.options import choice, key

_options = options.together(options.out, options.training, options.data, json_option)
_common = options.together(click.argument("data"), _options)
_test = click.option(
    "--test", metavar="DATA", help="Other people to test on.  [default: DATA's own probes]"
)


def _train(job: Callable[..., Any], as_json: bool, **arguments: Any) -> None:
    with progress("Training") as update:
        result = job(progress=update, **arguments)
    if recognition.World.current().is_leader:
        is_run = isinstance(result, recognition.RunInfo)
        report(as_json, result.as_json(), f"{result.out} is trained." if is_run else str(result))


@click.command()
@click.argument("data", nargs=-1, required=True)
@_options
@key("--input", choice("depth", "rgb"))
@options.scaling
@options.validate
def pretrain(**arguments: Any) -> None:
    """Train a network on datasets, or recipes rendered on the fly. Running it again resumes."""
    _train(recognition.pretrain, **arguments)


@click.command()
@click.argument("run")
@_common
@options.validate
def finetune(**arguments: Any) -> None:
    """Adapt a pretrained network to real captures."""
    _train(recognition.finetune, **arguments)


@click.command("train")
@_common
@options.models
@key("--scheme", choice(*recognition.SCHEMES), metavar="NAME")
@key("--rgb-weight", float)
@key("--frozen", is_flag=True)
@key("--degraded-copies", int)
def fuse_train(**arguments: Any) -> None:
    """Combine a depth and a colour network. The new run holds all that it needs."""
    _train(recognition.fuse, **arguments)


@click.command()
@click.argument("plan")
@options.out
@click.option("--workers", type=click.IntRange(0, 256), help="Loader processes.")
@json_option
def rebuild(**arguments: Any) -> None:
    """Train a finder and a recogniser from a plan, such as manifests/pretrained.toml."""
    _train(recognition.rebuild, **arguments)


@click.group()
def study() -> None:
    """Run the papers' experiments."""


@study.command()
@_common
@_test
@options.models
def ablation(**arguments: Any) -> None:
    """M1 to M6: with and without each pretraining, and ACW."""
    _train(recognition.study_ablation, **arguments)


@study.command()
@_common
@_test
@options.models
@click.option(
    "--scheme",
    "schemes",
    type=choice(*recognition.SCHEMES),
    multiple=True,
    metavar="NAME",
    help="Beside score.  [default: all]",
)
def schemes(**arguments: Any) -> None:
    """Every fusion scheme, with its accuracy and its extraction time."""
    _train(recognition.study_schemes, **arguments)


@study.command()
@click.argument("run")
@click.argument("data")
@click.option("--out", required=True, metavar="FOLDER", help="For the tables and the figure.")
@options.data
@json_option
def conditions(as_json: bool, **arguments: Any) -> None:
    """An ACW run in low light and at a distance, with a figure of its confidences."""
    result = recognition.study_conditions(**arguments)
    report(as_json, result.as_json(), str(result))
