"""The stored gallery: what it keeps, and that nothing is lost or left behind."""

import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.torch
from PIL import Image

import depthgen
import recognition
from depthgen import DepthgenError, Recipe
from recognition import Gallery


@pytest.fixture(scope="module")
def network():
    return recognition.load_recogniser("pretrained")


@pytest.fixture(scope="module")
def faces(head):
    """One frame of each of 40 people."""
    return depthgen.open_dataset(Recipe(ids=40, expr=1, views=1, seed=9), head).frames(slice(None))


def everything_in(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_enrol_adds_warns_of_a_double_refuses_no_face_and_erases(run, ask, tmp_path):
    first, second, third, _ = depthgen.write_frames(tmp_path / "frames", 2, 2, seed=5)
    Image.fromarray(np.full((424, 512), 1500, np.uint16)).save(wall := tmp_path / "wall.png")
    out = ("--out", path := tmp_path / "kept/staff.gallery")
    assert "both be the person" in run("enrol", "pretrained", first, third, *out, status=1).output
    for _ in range(2):
        assert ask("enrol", "pretrained", first, "--name=Zoë Quist", *out)["entries"] == 1
    assert ask("enrol", "pretrained", third, "--name=Bo", *out)["lookalikes"] == []
    assert (
        "Twin looks like Zoë Quist"
        in run("enrol", "pretrained", second, "--name=Twin", *out).stdout
    )
    before = path.read_bytes()
    assert (
        "wall.png: no face"
        in run("enrol", "pretrained", third, wall, "--remove=Bo", *out, status=1).output
    )
    assert (
        "not in the gallery"
        in run("enrol", "pretrained", "--remove=Bo", "--remove=Cy", *out, status=1).output
    )
    assert path.read_bytes() == before

    row = safetensors.torch.load(before)["depth.rows"][0].numpy().tobytes()
    assert (row in before, b"Quist" in before) == (True, True)
    path.chmod(0o644)
    assert ask("enrol", "pretrained", "--remove=Zoë Quist", "--remove=Twin", *out)["people"] == 1
    assert (row in everything_in(path.parent), b"Quist" in everything_in(path.parent)) == (
        False,
        False,
    )
    assert os.name == "nt" or stat.S_IMODE(path.stat().st_mode) == 0o600
    results = ask("identify", "pretrained", path, first, third)["results"]
    assert [one["identity"] for one in results] == [None, "Bo"]
    ask("enrol", "pretrained", "--remove=Bo", *out)
    assert ask("identify", "pretrained", path, third)["results"][0]["status"] == "unknown"


def test_it_refuses_another_network_a_later_format_and_a_stale_save(
    network, faces, backbones, tmp_path
):
    gallery, path = Gallery(network), tmp_path / "a.gallery"
    gallery.add(["Ann", "Bo"], faces[:2])
    gallery.save(path)
    loaded = Gallery.load(path)
    assert loaded.identify(faces[:3]) == gallery.identify(faces[:3])
    with pytest.raises(DepthgenError, match="another network"):
        Gallery.load(path, backbones[0])
    loaded.remove("Ann")
    loaded.save(path)
    for stale in gallery, Gallery(network):
        with pytest.raises(DepthgenError, match="holds changes"):
            stale.save(path)
    assert Gallery.load(path).names == ["Bo"]
    path.write_bytes(path.read_bytes().replace(b'"format_version":1', b'"format_version":2'))
    with pytest.raises(DepthgenError, match="Upgrade"):
        Gallery.load(path)


def test_writers_at_once_lose_nobody(network, faces, tmp_path):
    def enrol(number):
        with Gallery.editing(tmp_path / "a.gallery", network) as gallery:
            gallery.add(str(number), faces[number])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(enrol, range(18)))
    assert sorted(map(int, Gallery.load(tmp_path / "a.gallery").names)) == list(range(18))


KILLED = """
import os, sys, depthgen._runtime.files, recognition
depthgen._runtime.files._sync = lambda path: os._exit(9)
with recognition.Gallery.editing(sys.argv[1]) as gallery:
    gallery.remove("Bo")
"""


def test_a_killed_writer_leaves_the_file_whole_and_the_next_one_clears_up(network, faces, tmp_path):
    with Gallery.editing(path := tmp_path / "a.gallery", network) as gallery:
        gallery.add(["Quist", "Bo"], faces[:2])
    assert subprocess.run([sys.executable, "-c", KILLED, path]).returncode == 9
    assert everything_in(tmp_path).count(b"Quist") == 2
    with Gallery.editing(path, network) as gallery:
        assert gallery.names == ["Quist", "Bo"]
        gallery.remove("Quist")
    assert b"Quist" not in everything_in(tmp_path)


def test_calibrating_moves_the_threshold_to_the_users_own_people_and_is_kept(
    ask, network, faces, tmp_path
):
    with Gallery.editing(path := tmp_path / "a.gallery", network) as gallery:
        gallery.add(["Ann", "Bo"], faces[:2])
    (recipe := tmp_path / "others.toml").write_text("ids = 60\nexpr = 1\nviews = 1\nseed = 10")
    before, after = gallery.threshold(), ask("calibrate", "pretrained", path, recipe)["threshold"]
    assert Gallery.load(path).threshold() == pytest.approx(after)
    assert after < before - 0.05  # rendered people share less than real ones
    # People who all resemble one person raise it.
    gallery.calibrate([str(n) for n in range(30)], depthgen.simulate(faces[[0] * 30]))
    assert gallery.threshold() > before + 0.05


def test_one_persons_own_folder_is_not_taken_for_a_crowd(run, ask, tmp_path):
    files = depthgen.write_frames(tmp_path / "frames", 3, 4, seed=5)
    out, own = ("--out", tmp_path / "a.gallery"), files[0].parent
    assert "one person" in run("enrol", "pretrained", own, *out, status=1).output
    assert "one person" in run("identify", "pretrained", own, files[0], status=1).output
    (crowd := tmp_path / "crowd").mkdir()
    for file in files[::4]:
        file.rename(crowd / f"person {file.parent.name}.png")
    assert ask("enrol", "pretrained", crowd, *out)["people"] == 3
