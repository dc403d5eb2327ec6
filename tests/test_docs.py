"""The README's and the docs' commands parse, their Python runs, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import click
import pytest

from depthgen.cli.main import main as depthgen
from recognition.cli.main import main as recognition
from tests.support.commands import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


def parse(command, arguments):
    while isinstance(command, click.Group):
        command = command.commands[arguments.pop(0)]
    return command.make_context(command.name, arguments)


def test_every_command_parses():
    text = "".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", "")
    found = re.findall(r"(?:^|bin/| -m | -- )(depthgen|recognition) ([^&#\n]*)", text, re.M)
    assert len(found) > 25
    for name, arguments in found:
        assert parse(
            {"depthgen": depthgen, "recognition": recognition}[name], shlex.split(arguments)
        )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda p: p.name
)
def test_the_python_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("render", "--ids=2", "--expr=2")
    for block in blocks(page, "python"):
        exec(block, scope := {})
        assert len(scope) > 2


def test_links_lead_to_files_and_headings():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.M)
                assert anchor in [
                    re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
                ]
