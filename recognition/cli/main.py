"""The `recognition` command, and those of its commands that use a trained network."""

from typing import Any

import click

import depthgen
import recognition
from depthgen.cli.console import Commands, json_option, progress, report, stated, table
from recognition.cli import options
from recognition.cli.decide import calibrate, compare, detect, enrol, identify
from recognition.cli.train import finetune, fuse_train, pretrain, rebuild, study


@click.group(
    cls=Commands,
    commands=[detect, compare, enrol, calibrate, identify, pretrain, finetune, rebuild, study],
)
@click.version_option(depthgen.__version__, prog_name="recognition")
def main() -> None:
    """Recognise faces from depth, and from depth fused with colour.

    RUN is a folder that training made, or `pretrained`: the weights that come with depthgen.
    """


@main.command()
@click.argument("run")
@click.argument("data")
@click.option("--baselines", is_flag=True, help="Also score raw pixels and an untrained network.")
@click.option("--plots", metavar="FOLDER", help="Write cmc.png and roc.png there.")
@click.option("--gamma", type=float, help="Below 1 darkens the probes' colour.")
@click.option("--scale", type=float, help="Below 1 shrinks the probes.")
@click.option("--size", type=int, help="For an ONNX file that does not say: its input's size.")
@options.scaling
@options.decision
@options.data
@json_option
def evaluate(as_json: bool, size: int | None, scaling: str | None, **arguments: Any) -> None:
    """Rank-1, CMC and TAR at FAR, on a dataset, a benchmark's folder or a capture index.

    RUN may also be an ONNX file that takes prepared depth.
    """
    own = stated({"size": size, "scaling": scaling})
    preparation = depthgen.Preparation.checked(**own) if own else None
    with progress("Evaluating") as update:
        result = recognition.evaluate(preparation=preparation, progress=update, **stated(arguments))
    report(as_json, result.as_json(), str(result))


@main.group(commands=[fuse_train, evaluate])
def fuse() -> None:
    """Combine depth with colour."""


@main.command()
@click.argument("run")
@click.argument("data")
@click.option("--out", required=True, metavar="FILE.npz")
@options.data
@json_option
def embed(as_json: bool, **arguments: Any) -> None:
    """Write `embeddings`, `names` and `sources`, with a row for each sample or capture."""
    rows, width = recognition.embed(**arguments).embeddings.shape
    result = {"out": arguments["out"], "rows": rows, "dimensions": width}
    report(as_json, result, f"{rows:,} embeddings of {width} numbers.")


@main.command()
@click.argument("run")
@click.option("--out", required=True, metavar="FILE.onnx")
def export(run: str, out: str) -> None:
    """Write the network as ONNX, and the finder beside it."""
    recognition.export(run, out)


@main.command()
@click.argument("run")
@json_option
def info(run: str, as_json: bool) -> None:
    """Say what a run is, how far along it is, and what it learned from."""
    found = recognition.info(run)
    result, architecture = found.as_json(), found.architecture
    rows = {
        "Run": found.out,
        "State": "finished"
        if found.finished
        else f"unfinished, at step {found.step:,} of {found.steps:,}",
        "Scheme": architecture.scheme,
        "Parameters": f"{found.parameters:,}",
    }
    for name, one in architecture.backbones.items():
        rows[f"{name.capitalize()} network"] = (
            f"{one.kind} at width {one.width:g}, {one.size} x {one.size}"
        )
    for number, source in enumerate(found.trained_on, 1):
        people = f"{source.ids:,} rendered" if source.ids else f"{len(source.name_tags):,} real"
        rows[f"Data {number}"] = (
            f"{people} people, sha256 {source.manifest_sha256[:12] or 'unknown'}"
        )
    rows |= {key: value for key, value in stated(result["config"]).items() if key != "backbone"}
    report(as_json, result, table(rows))
