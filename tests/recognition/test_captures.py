"""The capture index, finding noses, and `identify`."""

import re
import unicodedata

import numpy as np
import pytest
import trimesh
from PIL import Image

from depthgen import DepthgenError, Preparation, Recipe
from depthgen.synthesis.sampler import Sampler
from recognition import DataConfig
from recognition.captures.detector import Detector
from recognition.captures.layouts import open_data
from recognition.config import Inputs
from tests.support.models import write_yunet

BOTH = Inputs(depth=Preparation(), rgb=48)


def load(path):
    (data,) = open_data([path], DataConfig())[0]
    data.tested()
    frames = [one for _, one in data.read(np.arange(len(data.records)), BOTH)]
    return [
        (
            r.identity,
            r.roles,
            r.subset,
            f.depth.mm.sum(),
            *f.depth.nose[0],
            *f.colour.landmarks.ravel(),
        )
        for r, f in zip(data.records, frames, strict=True)
    ]


def semicolons(text):
    return re.sub(r"(?<=\d)\.(?=\d)", ",", text.replace(",", ";"))


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        semicolons,
        lambda text: "sep=;\n" + semicolons(text),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(
            "identity,role,subset,nose_x", "Identity,ROLE,Subset,Nose X"
        ).replace("probe", "Probe"),
        lambda text: text.replace(",", " , "),
        lambda text: "Depth captures, May\n,,,\n\n" + text.replace("\n", ",,\n\n,,,\n"),
        lambda text: text.replace("/", "\\"),
        lambda text: text.replace("Zoë", unicodedata.normalize("NFD", "Zoë"), 1),
        lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
    ],
)
def test_an_index_as_people_save_it_gives_the_clean_result(index, retype):
    clean = load(index)
    index.write_bytes(retype(index.read_text("utf-8")).encode())
    assert load(index) == clean
    assert {row[0] for row in clean} == {"Zoë", "NA", "007", "Ann Lee"}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("24_000_001.png", "absent.png", "row 3: its depth file .*absent.png is missing"),
        ("24_000_001.png", "24_000_001.jpg", "row 3: .*8-bit picture"),
        ("NA,gallery", "NA,train", "row 8: .*'NA' has no gallery entry"),
        ("NA,gallery", "NA,galery", "row 7: its role is 'galery'"),
        ("NA,gallery", ",gallery", "row 7: its identity is empty"),
        ("Zoë,probe", "zoë,probe", "row 3: .*differ only in case"),
        ("Ann Lee,probe", "Lee, Ann,probe", "row 18: it has more cells"),
        ("63.5,63.5", "63.5,", "row 2: its nose_y is empty"),
        ("63.5,63.5", "63.5,900", "row 2: its nose .* is outside"),
        ("63.5,63.5", "63.5,n/a", "row 2: nose_y is 'n/a'"),
        (",380,", ",38,", r"row 2: its head is [\d,]+ mm wide"),
        (",380,", ",3800,", r"row 2: its head is \d+ mm wide"),
        (",380,", ",0,", "row 2: its focal_px is 0"),
        ("focal_px", "focal", "rename it to focal_px"),
        ("Zoë,probe", '"Zoë,probe', "row 3: a quote opens in it"),
        ("Ann Lee,train", 'Ann Lee,train,"', "row 20: a quote opens in it"),
        ("identity", "who", "no header row"),
        ("subset", "role", "column role twice"),
    ],
)
def test_a_fault_is_reported_with_its_row(index, old, new, cause):
    index.write_text(index.read_text("utf-8").replace(old, new, 1), "utf-8")
    with pytest.raises(DepthgenError, match=cause):
        load(index)


@pytest.mark.parametrize("unit", [0.001, 0.1, 10])
def test_a_wrong_unit_is_reported(index, unit):
    head, *rows = index.read_text("utf-8").splitlines()
    index.write_text(
        "\n".join([f"{head},depth_unit_mm", *(f"{row},{unit}" for row in rows)]), "utf-8"
    )
    with pytest.raises(DepthgenError, match=r"row 2: .*depth_unit_mm"):
        load(index)


def test_with_only_depth_and_identity_the_first_row_is_the_gallery(ask, backbones, index):
    rows = [line.split(",") for line in index.read_text("utf-8").splitlines()]
    index.write_text("\n".join(f"{cells[0]},{cells[2]}" for cells in rows), "utf-8")
    facts = ask("evaluate", backbones[0], index, "--focal-px=380")
    assert (facts["gallery"], facts["probes"], facts["data"]) == (4, 16, "real")


def test_identify_lists_matches_and_says_unknown(run, ask, backbones, index):
    entry = index.parent / index.read_text("utf-8").splitlines()[6].split(",")[0]
    listed = ask("identify", backbones[0], index, index, "--top=2", "--threshold=-1")["results"]
    assert [len(one["matches"]) for one in listed] == [2] * 8
    assert all(one["identity"] == one["matches"][0]["identity"] for one in listed)
    (same,) = ask("identify", backbones[0], index, entry, "--focal-px=380")["results"]
    assert (same["identity"], same["matches"][0]["score"] > 0.9) == ("NA", True)
    assert run("identify", backbones[0], index, index, "--threshold=1").stdout.count("unknown") == 8
    assert (
        "has no depth"
        in run("identify", backbones[0], index, entry.with_suffix(".jpg"), status=1).output
    )


def test_scans_go_through_identify(run, ask, backbones, head, shared, tmp_path):
    scan = trimesh.load_mesh(shared / "data/scan/james.obj", process=False, skip_materials=True)
    for name, identity in ("a", 1), ("b", 2):
        trimesh.Trimesh(Sampler(Recipe(), head).vertices(identity, 0), head.mesh.triangles).export(
            tmp_path / f"{name}.ply"
        )
    scan.apply_translation((300, -40, 90)).export(tmp_path / "james.stl")
    (found,) = ask("identify", backbones[0], tmp_path, shared / "data/scan/james.obj")["results"]
    assert (found["identity"], found["matches"][0]["score"] > 0.98) == ("james", True)
    scan.apply_scale(1e-6).export(tmp_path / "james.stl")
    refusal = run("identify", backbones[0], tmp_path, tmp_path / "a.ply", status=1).output
    assert "no head or room in any usual unit" in refusal


def test_photographs_in_folders_train_the_colour_network(run, ask, people, tmp_path):
    for number, samples in enumerate(people[:3]):
        (folder := tmp_path / f"photos/{number:07d}").mkdir(parents=True)
        (folder / "Thumbs.db").touch()
        for one in samples.values():
            Image.fromarray(one.rgb).save(folder / f"{one.key}.JPG")
    options = (tmp_path / "photos", "--detector=none")
    run(
        "pretrain",
        *options,
        "--input=rgb",
        "--preset=quick",
        "--epochs=1",
        "--out",
        tmp_path / "run",
    )
    assert ask("evaluate", tmp_path / "run", *options)["probes"] == 33


def test_the_detector_returns_yunets_landmarks_in_the_pictures_own_pixels(tmp_path):
    write_yunet(tmp_path / "d.onnx", only_red=True)
    picture, detector = np.zeros((320, 640, 3), np.uint8), Detector(str(tmp_path / "d.onnx"))
    with pytest.raises(DepthgenError, match="no face was found"):
        detector.landmarks(picture)
    picture[:64, :64, 0] = 255  # red, which OpenCV keeps last
    assert np.allclose(detector.landmarks(picture).ravel(), np.arange(10) / 4 * 64, atol=0.1)


@pytest.mark.parametrize("turns", range(4))
def test_a_photograph_on_its_side_gets_the_landmarks_of_its_face(turns, monkeypatch):
    class Upright:
        """Finds the five marked pixels, but only if the first lies in the top left quarter."""

        def setInputSize(self, size):  # noqa: N802
            pass

        def detect(self, picture):
            marks = np.array([np.argwhere(picture[..., 0] == n)[0, ::-1] for n in range(1, 6)])
            is_upright = (marks[0] < np.divide(picture.shape[1::-1], 2)).all()
            return 1, np.r_[0, 0, 9, 9, marks.ravel(), 0.95][None] if is_upright else None

    picture = np.zeros((200, 320, 3), np.uint8)
    picture[[60, 60, 90, 130, 130], [100, 180, 140, 110, 170]] = np.arange(1, 6)[:, None]
    turned = np.ascontiguousarray(np.rot90(picture, turns))
    monkeypatch.setattr(Detector, "_network", lambda _: Upright())
    u, v = Detector().landmarks(turned).astype(int).T
    assert turned[v, u, 0].tolist() == [1, 2, 3, 4, 5]


def test_a_stray_quote_in_a_note_is_refused_and_a_note_of_two_lines_is_not(index):
    clean, (head, *rows) = load(index), index.read_text("utf-8").splitlines()

    def with_notes(notes):
        lines = (f"{row},{notes.get(number, '')}" for number, row in enumerate(rows))
        index.write_text("\n".join([f"{head},note", *lines]), "utf-8")
        return index

    assert load(with_notes({2: '"blurred,\nand dark"', 4: '5" away'})) == clean
    for notes in {9: '"tilted'}, {9: '"tilted', 14: '"tilted'}:
        with pytest.raises(DepthgenError, match="row 11: a quote opens"):
            load(with_notes(notes))


def test_grouped_digits_are_refused_where_they_could_be_decimals(index):
    index.write_text(semicolons(index.read_text("utf-8")).replace(";380;", ";1.380;"), "utf-8")
    with pytest.raises(DepthgenError, match=r"row 2: focal_px is 1\.380, which could be read two"):
        load(index)
