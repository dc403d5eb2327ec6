"""Each page's commands run as printed and in its order, in a folder of their own.

Large counts are cut down on the way in. Files that a page takes from the user or from another page
are stood in for, and S3, Ray and the hub are servers on loopback. `.ci/run` runs the README's two
set-up commands, which install packages.
"""

import os
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from unittest import mock

import pytest
from PIL import Image

from depthgen import Recipe, open_dataset, render_dataset
from depthgen.cli.main import main as depthgen
from recognition.captures import detector
from recognition.cli.main import main as recognition
from tests.support.cluster import loopback_cluster
from tests.support.commands import SCRIPTS_FIRST, run
from tests.support.files import write
from tests.support.models import write_yunet
from tests.support.pages import PAGES, ROOT
from tests.support.server import free_port, loopback_hub

INLINE = r"`((?:depthgen \w+ |recognition \w+ |python -m )[^`]+)`"
BRIEFLY = ("--samples=32", "--batch-size=16")
# Added to a command that holds these words.
SHORTER = {
    "recognition (pretrain|finetune|fuse train|study (ablation|schemes))": BRIEFLY,
    "benchmarks.headline": ("--images=1", "--peers=pyrender", "--peer-seconds=0.1", "--views=2"),
    "benchmarks.features": ("--only=outputs", "--share=0.01"),
    "benchmarks.rooms": ("--ids=1", "--peers=moderngl", "--peer-seconds=0.1"),
    "benchmarks.accuracy": ("--share=0.0001", "--model=builtin", "--only=kinect-v2"),
    "benchmarks.gpu": ("--images=1", "--peers=", "--seconds=0.01"),
    "benchmarks.soak": ("--frames=100",),
    "examples/": ("--people=6", "--steps=3"),
    "tests.fuzz": ("--count=1", "recipe"),
}


def commands(page):
    found = []
    for block, inline in re.findall(f"```sh\n(.*?)```|{INLINE}", page.read_text("utf-8"), re.S):
        found += block.splitlines() or [inline]
    return [command for command in found if not command.startswith("python3 -m venv")]


def _fewer(count):
    return f"{count[1]} = { {'ids': 2, '_scenes': 200, '_samples': 1024}[count[1]] }"


def smaller(fields):
    """Recipes that differ still differ, so commands that clash over a folder still clash."""
    ids, expr = fields.get("ids", 100), fields.get("expr", 41)
    return fields | {"ids": 2 + ids % 7, "expr": 1 + expr % 3} if ids >= 100 else fields


@pytest.fixture(scope="module")
def given(head, toy_path, tmp_path_factory):
    """What a page may take for granted, by the name that it uses."""
    folder = tmp_path_factory.mktemp("given")
    render_dataset(Recipe(ids=4, expr=2, views=2, outputs="rgb"), folder / "data", head)
    run("pretrain", folder / "data", *BRIEFLY, "--out", folder / "run", command=recognition)
    rows = ["depth,identity,focal_px"]
    (frames := folder / "frames").mkdir()
    for one in open_dataset(folder / "data"):
        (person := folder / f"captures/{one.identity}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(one.rgb).save(person / f"{one.key}.jpg")
        if one.view == 0:
            Image.fromarray(one.depth // 10).save(picture := frames / f"{one.key}.png")
            rows.append(f"{picture},{one.identity},380")
    (folder / "index.csv").write_text("\n".join(rows))
    run("mesh", folder / "data", "--out", folder / "scan.obj")
    return {
        **dict.fromkeys(["dataset", "DATA", "OTHER_DATA"], folder / "data"),
        **dict.fromkeys(["captures/index.csv", "gallery.csv"], folder / "index.csv"),
        "runs/depth": folder / "run",
        "CASIA-WebFace": folder / "captures",
        "probe.png": picture,
        "frames": frames,
        "scan.obj": folder / "scan.obj",
        "model2019_bfm.h5": toy_path,
    }


class Shell:
    def __init__(self, stack, given, request):
        self._stack, self._given, self._request = stack, given, request
        self._cluster = None
        for name in "manifests", "cluster", "docs":
            Path(name).symlink_to(ROOT / name)

    def run(self, command):
        words = shlex.split(command.removeprefix(".venv/bin/").replace("ICT_FOLDER", "builtin"))
        if (
            "rebuild" in words
        ):  # smaller counts, and the built-in head for the model that is fetched
            plan = re.sub(r"(ids|_scenes|_samples) = \d+", _fewer, Path(words[2]).read_text())
            words[2] = str(write(Path("plan.toml"), plan.replace('"ict"', '"builtin"')))
        words += [
            w for pattern, more in SHORTER.items() if re.search(pattern, command) for w in more
        ]
        for before, word in pairwise(words):
            if word in self._given and before != "--out" and not Path(word).exists():
                Path(word).parent.mkdir(exist_ok=True)
                source = self._given[word]
                (shutil.copytree if source.is_dir() else shutil.copy)(source, word)
        if "CASIA" in command:  # the hub's own copy cannot be reached
            yunet = write_yunet(Path("yunet.onnx"))
            self._stack.enter_context(mock.patch(f"{detector.__name__}.fetch", return_value=yunet))
        if "s3://" in command:
            s3 = self._request.getfixturevalue("s3")
            self._stack.callback(lambda: [s3.rm(name) for name in s3.find("bucket/faces")])
        if "benchmarks.gpu" in command or "soak" in command:
            self._request.getfixturevalue("egl_device")
        environment = self._servers(command)
        if words[0] in ("depthgen", "recognition") and not environment:
            run(*words[1:], command={"depthgen": depthgen, "recognition": recognition}[words[0]])
            return
        if words[0] in ("sbatch", "ray") or "--ray" in words:
            words += [f"--{name}={value}" for name, value in smaller({"ids": 10000}).items()]
        if words[0] == "sbatch":
            words[0] = "bash"
            environment = {f"SLURM_ARRAY_TASK_{name}": "1" for name in ("ID", "MIN", "COUNT")}
        environment |= {"PATH": SCRIPTS_FIRST}
        environment |= {"PYTHONPATH": str(ROOT), "PET_MASTER_PORT": str(free_port())}
        done = subprocess.run(
            words, env=os.environ | environment, capture_output=True, text=True, timeout=600
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"

    def _servers(self, command):
        if "hf://" in command:
            return self._stack.enter_context(loopback_hub(Path("hub").absolute()))[1]
        if not re.search(r"\bray\b", command):
            return {}
        head = {"num_cpus": 2, "include_dashboard": True, "dashboard_port": free_port()}
        self._cluster = self._cluster or self._stack.enter_context(loopback_cluster(**head))
        is_job = command.startswith("ray job")
        return {
            "RAY_ADDRESS": f"http://{self._cluster.webui_url}" if is_job else self._cluster.address
        }


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_the_commands_run(page, given, request, tmp_path, monkeypatch):
    checked = Recipe.checked
    monkeypatch.setattr(Recipe, "checked", lambda **fields: checked(**smaller(fields)))
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:
        shell = Shell(stack, given, request)
        for command in commands(page):
            for part in command.split(" && "):
                shell.run(part)


def test_few_commands_escape_the_search():
    assert sum(len(commands(page)) for page in PAGES) > 45
