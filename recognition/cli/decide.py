"""The commands for real captures: `detect`, `compare`, `enrol`, `calibrate` and `identify`."""

from typing import Any

import click

import recognition
from depthgen.cli.console import json_option, report
from recognition.cli import options


def _finish(as_json: bool, result: Any) -> None:
    """Every file has had its answer, and any that was unreadable now fails the command."""
    report(as_json, result.as_json(), str(result))
    if problems := getattr(result, "unreadable", None):
        raise click.ClickException("\n".join(problems))


@click.command()
@click.argument("run")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--draw", metavar="FOLDER", help="Draw what was found, as 0000.png and so on.")
@options.camera
@json_option
def detect(as_json: bool, **arguments: Any) -> None:
    """Find the faces in depth frames, with each one's nose, pose and score."""
    _finish(as_json, recognition.detect(**arguments))


@click.command()
@click.argument("run")
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@options.decision
@options.captures
@json_option
def compare(as_json: bool, **arguments: Any) -> None:
    """Say whether two frames, pictures or scans show the same person."""
    _finish(as_json, recognition.compare(**arguments))


@click.command()
@click.argument("run")
@click.argument("data", nargs=-1)
@click.option("--out", required=True, metavar="FILE.gallery", help="The gallery to make or change.")
@click.option("--name", help="All of DATA is this person.")
@click.option("--remove", metavar="NAME", multiple=True, help="Erase this person.")
@options.captures
@json_option
def enrol(as_json: bool, **arguments: Any) -> None:
    """Add people to a stored gallery, or erase them. It keeps embeddings, and no pictures.

    DATA is capture indexes, folders, frames or scans. Each subfolder or file is one person.
    """
    _finish(as_json, recognition.enrol(**arguments))


@click.command()
@click.argument("run")
@click.argument("gallery", metavar="FILE.gallery")
@click.argument("data")
@options.captures
@json_option
def calibrate(as_json: bool, **arguments: Any) -> None:
    """Set a stored gallery's threshold by how your own people score. Use 20 people or more."""
    _finish(as_json, recognition.calibrate(**arguments))


@click.command()
@click.argument("run")
@click.argument("gallery")
@click.argument("probes", metavar="PROBE...", nargs=-1, required=True)
@click.option("--top", default=recognition.DEFAULT_TOP, show_default=True, help="Matches to list.")
@click.option("--clip", is_flag=True, help="The probes are frames of one attempt.")
@options.decision
@options.captures
@json_option
def identify(as_json: bool, **arguments: Any) -> None:
    """Say who each probe is: a name, unknown, no face or unreadable.

    GALLERY is a stored gallery, or anything that `enrol` takes. So are the probes.
    """
    _finish(as_json, recognition.identify(**arguments))
