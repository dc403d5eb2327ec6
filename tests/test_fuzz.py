"""Whatever is done to a file, its reader gives a result or a `DepthgenError`."""

import hashlib
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest

from depthgen import DepthgenError, Recipe, load_model, open_dataset, render_dataset
from depthgen.dataset.recipe_file import read_recipe_file
from recognition.readers import index
from tests.support.models import flame_arrays, write_gnm

MANIFESTS = Path(__file__).parents[1] / "manifests"


def mutations(data, count, first=None):
    """Cuts, flipped bits, changed bytes and repeated stretches, within the `first` bytes."""
    rng = np.random.default_rng(len(data))
    for turn in range(count):
        changed, at = bytearray(data), int(rng.integers(min(first or len(data), len(data))))
        if turn % 4 == 0:
            del changed[at:]
        elif turn % 4 == 1:
            changed[at] ^= 1 << int(rng.integers(8))
        elif turn % 4 == 2:
            changed[at : at + 3] = rng.bytes(3)
        else:
            changed[at:at] = changed[at : at + 9]
        yield bytes(changed)


def refusals(path, read, count=300, first=None):
    refused = 0
    for data in mutations(path.read_bytes(), count, first):
        path.write_bytes(data)
        try:
            with warnings.catch_warnings(action="ignore"):
                read(path)
        except DepthgenError:
            refused += 1
    return refused


@pytest.mark.parametrize("name", ["small.json", "quick.toml"])
def test_recipes_and_manifests(tmp_path, name):
    (tmp_path / name).write_bytes((MANIFESTS / name).read_bytes())
    assert refusals(tmp_path / name, read_recipe_file) > 50


def test_shards_whose_hash_was_made_to_match(tmp_path, toy):
    manifest = render_dataset(
        Recipe(ids=1, expr=1, views=2, size=16, outputs="normal,rgb,coefficients"), tmp_path, toy
    )

    def read(path):
        data = path.read_bytes()
        entry = manifest.shards[0].model_copy(
            update={"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
        )
        (tmp_path / "manifest.json").write_bytes(
            manifest.model_copy(update={"shards": [entry]}).to_json()
        )
        open_dataset(tmp_path).check_content(0)

    assert refusals(tmp_path / "000000.tar", read, 1200) > 400


def test_model_files(tmp_path, toy_path):
    (tmp_path / "a.h5").write_bytes(toy_path.read_bytes())
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(flame_arrays(), 4))
    write_gnm(tmp_path / "a.npz")
    for name, first in ("a.h5", 9000), ("a.pkl", 300), ("a.npz", None):
        assert refusals(tmp_path / name, load_model, 120, first) > 30


def test_capture_indexes(tmp_path):
    (tmp_path / "a.png").touch()
    (tmp_path / "i.csv").write_text(
        "depth,identity,role,nose_x,nose_y\n" + 'a.png,"Zoë",probe,1.5,2\n' * 3, "utf-8"
    )
    assert refusals(tmp_path / "i.csv", index.read, 600) > 200
