"""The `depthgen` command, and those of its commands that take a few lines each."""

from dataclasses import asdict
from typing import Any

import click

import depthgen
from depthgen.cli.console import Commands, json_option, model_option, progress, report
from depthgen.cli.info import info
from depthgen.cli.render import render
from depthgen.cli.sensor import sensor

_name_option = click.option("--name", help="The title.  [default: the dataset folder's name]")


@click.group(cls=Commands, commands=[render, info, sensor])
@click.version_option(depthgen.__version__, prog_name="depthgen")
def main() -> None:
    """Render synthetic depth images of faces into WebDataset shards."""


@main.command()
@click.argument("dataset")
@click.option("--repair", is_flag=True, help="Render the bad shards again.")
@click.option(
    "--pixels", is_flag=True, help="Also decode every image and check the content hashes."
)
@model_option
@json_option
def verify(dataset: str, repair: bool, pixels: bool, model: str | None, as_json: bool) -> None:
    """Check every shard against the manifest."""
    with progress("Checking") as update:
        result = depthgen.verify_dataset(dataset, pixels, repair, model, update)
    lines, count = [f"{name} {problem}" for name, problem in result.bad.items()], result.shards
    if result.repaired:
        lines.append(f"Rendered {len(result.repaired):,} again.")
    if result.ok:
        place = depthgen.shown_location(dataset)
        lines.append(
            f"{place} is whole: {result.samples:,} samples, {count:,} of {count:,} shards."
        )
    else:
        lines.append(f"Bad shards: {len(result.bad):,} of {count:,}. --repair renders them again.")
    report(as_json, asdict(result), "\n".join(lines))
    raise SystemExit(0 if result.ok else 1)


@main.command()
@click.argument("dataset")
@click.option("--out", metavar="FILE", help="A PNG file.  [default: preview.png]")
@click.option("--sensor", metavar="NAME_OR_FILE", help="Show what a network sees through it.")
def preview(dataset: str, out: str | None, sensor: str | None) -> None:
    """Draw a contact sheet: people, expressions, views and labels."""
    depthgen.write_preview(dataset, out, sensor)


@main.command()
@click.argument("dataset")
@click.option("--identity", type=int, help="[default: the first]")
@click.option("--expression", type=int, default=0, show_default=True)
@click.option("--out", metavar="FILE", help="A .ply, .obj or .stl.  [default: mesh.ply]")
@model_option
def mesh(
    dataset: str, identity: int | None, expression: int, out: str | None, model: str | None
) -> None:
    """Export the mesh behind a face's samples, in millimetres."""
    depthgen.write_mesh(dataset, out, identity, expression, model)


@main.command()
@click.option("--out", default="frames", show_default=True, metavar="FOLDER")
@click.option("--ids", default=2, show_default=True, help="People.")
@click.option(
    "--views", default=3, show_default=True, help="Frames of each, with other expressions."
)
@click.option("--sensor", default="kinect-v2", show_default=True, metavar="NAME_OR_FILE")
@click.option("--seed", default=0, show_default=True, help="Another seed gives other people.")
@model_option
def frames(**arguments: Any) -> None:
    """Write a few whole frames as a depth camera would, in a folder for each person."""
    click.echo(f"Wrote {len(depthgen.write_frames(**arguments)):,} frames to {arguments['out']}.")


@main.command()
@click.argument("dataset")
@click.argument("dest")
@_name_option
@click.option(
    "--shards/--no-shards",
    default=None,
    help="Include the data.  [default: if the model's licence allows]",
)
@click.option("--public", is_flag=True, help="Make a hub repo public; otherwise it is private.")
@json_option
def publish(
    dataset: str, dest: str, name: str | None, shards: bool | None, public: bool, as_json: bool
) -> None:
    """Publish to a folder, an fsspec URL or hf://datasets/OWNER/NAME. Running it again resumes."""
    with progress("Publishing") as update:
        result = depthgen.publish_dataset(dataset, dest, name, shards, public, update)
    text = f"Published {result.samples:,} samples to {result.destination}."
    if not result.with_shards:
        text = (
            f"Published the manifest and card to {result.destination}, without shards or pictures."
        )
        text += f" Licence: {result.licence}." if shards is None else ""
    report(as_json, asdict(result), text)


@main.command("report")
@click.argument("dataset")
@click.option("--out", metavar="FILE", help="An HTML file.  [default: report.html]")
@_name_option
@model_option
def write_report(dataset: str, out: str | None, name: str | None, model: str | None) -> None:
    """Write one HTML page on a dataset's poses, expressions, sizes and variety."""
    depthgen.write_report(dataset, out, model, name)


@main.command()
@json_option
def doctor(as_json: bool) -> None:
    """Render known shapes on each back end, and say what is missing."""
    checks, cores = depthgen.check_backends(), depthgen.usable_cores()
    lines = [f"Usable cores: {cores}"]
    for one in checks:
        verdict = (
            f"not usable: {one.problem}"
            if one.problem
            else f"ok, error {one.error_mm:.3f} mm, {one.images_per_second:,.0f} images a second"
        )
        lines.append(f"{one.backend}  {one.device}: {verdict}")
    report(as_json, {"cores": cores, "backends": list(map(asdict, checks))}, "\n".join(lines))
    # A missing GPU is no fault, but a renderer that draws wrongly is.
    raise SystemExit(int(any(one.problem and one.error_mm is not None for one in checks)))
