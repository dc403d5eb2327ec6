from functools import partial

import numpy as np
import pytest
from PIL import Image

from depthgen import Recipe, open_dataset, render_dataset
from recognition.cli.main import main
from tests.support import commands


@pytest.fixture(scope="session")
def run():
    return partial(commands.run, command=main)


@pytest.fixture(scope="session")
def ask():
    return partial(commands.ask, command=main)


@pytest.fixture(scope="session")
def paired(head, tmp_path_factory):
    """Rendered depth and colour: 24 people to train on, and 8 others."""
    folder = tmp_path_factory.mktemp("paired")
    shape = {"expr": 3, "views": 4, "max_yaw": 30, "max_pitch": 15}
    render_dataset(Recipe(ids=24, outputs="rgb", shard_size=100, **shape), folder / "train", head)
    render_dataset(Recipe(ids=8, first_id=24, outputs="rgb", **shape), folder / "test", head)
    return folder / "train", folder / "test"


@pytest.fixture(scope="session")
def backbones(run, paired, tmp_path_factory):
    """Briefly trained depth and colour runs."""
    folder = tmp_path_factory.mktemp("runs")
    for name in "depth", "rgb":
        run(
            "pretrain",
            paired[0],
            "--input",
            name,
            "--preset=quick",
            "--epochs=8",
            "--batch-size=32",
            "--out",
            folder / name,
        )
    return folder / "depth", folder / "rgb"


@pytest.fixture(scope="session")
def people(paired):
    """Rendered samples to write as real captures: `people[person][expression, view]`."""
    found = [{} for _ in range(8)]
    for sample in open_dataset(paired[1]):
        found[sample.identity - 24][sample.expression, sample.view] = sample
    return found


@pytest.fixture
def index(people, tmp_path):
    """A capture index of four people, each with a gallery entry, two probes and two to train on."""
    marks = ",".join(f"rgb_{axis}{n}" for n in range(1, 6) for axis in "xy")
    lines = [f"depth,rgb,identity,role,subset,nose_x,nose_y,focal_px,{marks}"]
    roles = {(0, 0): "gallery", (0, 1): "probe", (1, 0): "probe", (2, 0): "train", (2, 2): "train"}
    (tmp_path / "files").mkdir()
    for name, samples in zip(["Zoë", "NA", "007", "Ann Lee"], people, strict=False):
        for numbers, role in roles.items():
            one = samples[numbers]
            Image.fromarray(np.rint(one.depth_mm).astype(np.uint16)).save(
                tmp_path / f"files/{one.key}.png"
            )
            Image.fromarray(one.rgb).save(tmp_path / f"files/{one.key}.jpg")
            cells = [
                name,
                role,
                "turned" if one.view else "frontal",
                *one.nose[:2],
                380,
                *one.landmarks.ravel(),
            ]
            lines.append(f"files/{one.key}.png,files/{one.key}.jpg," + ",".join(map(str, cells)))
    (tmp_path / "index.csv").write_text("\n".join(lines) + "\n", "utf-8")
    return tmp_path / "index.csv"
