"""`detect`, `compare`, `identify` and `evaluate` with the weights that ship, on files of frames."""

import itertools
import json
import math
import runpy
import shutil

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image

import depthgen
import recognition
from depthgen import DepthgenError
from recognition.models.recogniser import Description

KINDS = ("named", "unknown", "no face", "unreadable")


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    """Four people before a Kinect v2, with three whole frames each."""
    depthgen.write_frames(folder := tmp_path_factory.mktemp("frames"), 4, 3, seed=5)
    return folder


@pytest.fixture
def two(frames, tmp_path):
    """A gallery folder of the first two."""
    for name, person in ("Ann", 0), ("Bo", 1):
        (tmp_path / "people" / name).mkdir(parents=True)
        shutil.copy(frames / f"{person}/0.png", tmp_path / "people" / name / "a.png")
    return tmp_path / "people"


def read(path):
    return np.asarray(Image.open(path))


def save(path, values):
    Image.fromarray(np.asarray(values, np.uint16)).save(path)
    return path


def answers(*given, **options):
    return [
        one.identity or one.status
        for one in recognition.identify("pretrained", *given, **options).results
    ]


def test_compare_tells_one_person_from_two(run, ask, frames, tmp_path):
    same, other = (
        ask("compare", "pretrained", frames / "0/0.png", frames / n) for n in ("0/1.png", "1/1.png")
    )
    assert (same["same"], other["same"]) == (True, False)
    assert same["score"] > same["threshold"] > other["score"]
    wall = save(tmp_path / "wall.png", np.full((424, 512), 1500))
    for pair in (wall, frames / "0/0.png"), (frames / "0/0.png", wall):
        assert "wall.png: no face" in run("compare", "pretrained", *pair, status=1).output


def test_each_probe_gets_its_own_answer_and_an_unreadable_one_fails_the_command(
    run, ask, frames, two, tmp_path
):
    (broken := tmp_path / "broken.png").write_bytes((frames / "0/1.png").read_bytes()[:900])
    wall = save(tmp_path / "wall.png", np.full((424, 512), 1500))
    probes = [frames / "1/1.png", frames / "2/1.png", wall, broken, tmp_path / "absent.npy"]
    done = run("identify", "pretrained", two, *probes, "--json", status=1)
    results = json.loads(done.stdout)["results"]
    assert [one["status"] for one in results] == [*KINDS, KINDS[3]]
    assert [one["identity"] for one in results] == ["Bo", *[None] * 4]
    assert "broken.png is damaged" in done.stderr
    assert "absent.npy is missing" in done.stderr
    assert len(ask("identify", "pretrained", two, *probes[:3])["results"]) == 3
    (clip,) = ask(
        "identify", "pretrained", two, frames / "1/1.png", frames / "1/2.png", wall, "--clip"
    )["results"]
    assert clip["identity"] == "Bo"
    assert clip["matches"][0]["score"] > min(
        one.matches[0].score
        for one in recognition.identify(
            "pretrained", two, [frames / "1/1.png", frames / "1/2.png"]
        ).results
    )


def test_detect_gives_and_draws_each_face(ask, frames, tmp_path):
    wall = save(tmp_path / "wall.png", np.full((424, 512), 1500))
    found, empty = ask(
        "detect", "pretrained", frames / "0/0.png", wall, "--draw", tmp_path / "seen"
    )["results"]
    ((u, v, mm),) = (face["nose"] for face in found["faces"])
    assert empty["faces"] == []
    assert set(found["faces"][0]) >= {"yaw_deg", "pitch_deg", "roll_deg", "score"}
    assert abs(read(frames / "0/0.png")[round(v), round(u)] - mm) < 8
    coloured = np.argwhere(np.ptp(read(tmp_path / "seen/0000.png"), axis=2) > 100)
    assert np.hypot(*(coloured - (v, u)).T).max() < 70
    faces = recognition.load_recogniser("pretrained").detect(
        depthgen.Frames.from_depth([read(frames / "0/0.png"), read(wall)])
    )
    assert [[face.nose for face in each] for each in faces] == [[(u, v, mm)], []]


def test_no_camera_is_assumed_and_loose_probes_take_the_gallerys(run, frames, two, tmp_path):
    depthgen.write_frames(tmp_path / "own", 2, 2, "realsense-d405", seed=5)
    probe = tmp_path / "own/1/1.png"
    assert "--sensor" in run("detect", "pretrained", probe, status=1).output
    assert "0.1 times" in run("detect", "pretrained", probe, "--focal-px=430", status=1).output
    assert answers(two, probe) == ["unreadable"]
    for columns, cells in [
        ("fx,fy,cx,cy,depth_scale", "430,430,423.5,239.5,0.0001"),
        ("focal_px,depth_scale", "430,10000"),
        ("FX,depth_unit_mm", "430,0.1"),
    ]:
        rows = [f"depth,identity,{columns}", f"own/0/0.png,Ann,{cells}", f"own/1/0.png,Bo,{cells}"]
        (index := tmp_path / "index.csv").write_text("\n".join(rows))
        assert answers(index, [probe, frames / "0/1.png"]) == ["Bo", "unreadable"]
    read(probe).tofile(raw := tmp_path / "a.raw")
    assert answers(tmp_path / "own", raw, sensor="realsense-d405") == ["1"]
    recognition.enrol("pretrained", index, stored := tmp_path / "a.gallery")
    assert answers(stored, [probe, raw]) == ["Bo", "Bo"]
    assert answers(stored, frames / "0/1.png", sensor="kinect-v2") == ["Ann"]


def test_a_folder_may_hold_colour_and_infrared_and_what_is_left_out_is_named(run, frames, two):
    (two / "Ann/a.png").rename(two / "Ann/a_Depth.png")
    save(two / "Ann/a_IR.png", np.random.default_rng(0).integers(0, 9000, (424, 512)))
    Image.new("RGB", (64, 64)).save(two / "Ann/a_Color.png")
    (two / "Bo/infrared").mkdir()
    shutil.copy(two / "Ann/a_IR.png", two / "Bo/infrared/a.png")
    Image.new("RGB", (64, 64)).save(two / "Bo/portrait.jpg")
    (two / "Bo/take.bag").touch()
    done = run("identify", "pretrained", two, frames / "0/1.png", frames / "1/1.png", "--json")
    assert [one["identity"] for one in json.loads(done.stdout)["results"]] == ["Ann", "Bo"]
    assert all(
        name in done.stderr for name in ("a_IR.png", "infrared/a.png", "portrait.jpg", "take.bag")
    )


def test_evaluate_counts_no_face_as_a_miss_and_measures_identifys_rule(ask, frames, tmp_path):
    wall = save(tmp_path / "wall.png", np.full((424, 512), 1500))
    rows = ["depth,identity,role", f"{wall},0,probe"]
    for path in sorted(frames.glob("*/*")):
        role = "stranger" if path.parent.name > "1" else "probe" if path.stem > "0" else "gallery"
        rows.append(f"{path},{path.parent.name},{role}")
    (index := tmp_path / "index.csv").write_text("\n".join(rows))
    for options in (), ("--threshold=0",):
        found = ask("evaluate", "pretrained", index, *options)
        said = ask("identify", "pretrained", index, index, *options)
        names = [one["identity"] for one in said["results"]]
        assert (found["no_face"], found["probes"], found["rank1"]) == (1, 5, pytest.approx(0.8))
        assert found["open_set"]["threshold"] == pytest.approx(said["threshold"], abs=1e-2)
        assert found["open_set"]["true_accept"] == pytest.approx(
            np.mean(np.equal(names[1:5], list("0011"), dtype=object)) * 0.8
        )
        assert found["open_set"]["false_accept"] == pytest.approx(sum(map(bool, names[5:])) / 6)
    assert found["open_set"]["false_accept"] > 0
    embedded = recognition.embed("pretrained", index).embeddings
    assert np.allclose(np.linalg.norm(embedded, axis=1), [0, *[1] * 12], atol=1e-4)


def test_training_leaves_out_a_few_bad_captures_and_stops_at_more(run, frames, tmp_path):
    wall = save(tmp_path / "wall.png", np.full((424, 512), 1500))
    rows = ["depth,identity", *(f"{path},{path.parent.name}" for path in frames.glob("*/*"))]
    for count, status, said in (
        (1, 0, "Left out 1 of 13 training captures (no face: 1)"),
        (3, 1, "may leave out 1"),
    ):
        (index := tmp_path / "index.csv").write_text("\n".join(rows + [f"{wall},9"] * count))
        done = run(
            "finetune",
            "pretrained",
            index,
            "--epochs=1",
            "--out",
            tmp_path / str(count),
            status=status,
        )
        assert said in done.output
        assert "wall.png" in done.output or "row 14" in done.output
    assert len(recognition.info(tmp_path / "1").trained_on[-1].name_tags) == 4


@pytest.mark.parametrize(
    ("people", "shared"), [(1, 0.3), (3, 0.3), (10, 0), (10, 0.3), (400, 0.6), (3000, 0)]
)
def test_the_rate_holds_for_random_embeddings_with_a_shared_offset(people, shared):
    network, generator = recognition.load_recogniser("pretrained"), torch.Generator().manual_seed(0)
    believed = network.impostors["depth"]
    spread = believed.spread * (believed.real_spread * (1 + shared) if shared else 1)
    dimensions = round(spread**-2) + 5  # about that spread of atanh(cosine)

    def draw(count):
        own = torch.nn.functional.normalize(torch.randn(count, dimensions, generator=generator))
        rows = torch.cat([own * (1 - shared) ** 0.5, torch.full((count, 1), shared**0.5)], 1)
        return {"depth": Description(rows, torch.ones(count))}

    gallery = recognition.Gallery(network)
    gallery.enrol(list(map(str, range(people))), draw(people))
    for rate in 0.01, 0.1:
        found = gallery.decide(draw(3000), [""] * 3000, 1, gallery.threshold(rate))
        named = np.mean([one.status == "named" for one in found])
        assert named <= 1.3 * rate  # for chance, in one gallery and these strangers
    assert named > 0.02 or people < 1000  # with many people, it is not much stricter than needed
    with pytest.raises(DepthgenError, match=r"such as 0\.01"):
        gallery.threshold(1)


@pytest.fixture(scope="module")
def hard(shared, tmp_path_factory):
    """The real frames again, as other cameras and programs would save them."""
    runpy.run_path(str(shared / "tools/hard_captures.py"))["main"](
        folder := tmp_path_factory.mktemp("hard")
    )
    return folder


@pytest.mark.parametrize(
    "case",
    ["plain", "sideways", "off-axis", "focal-as-fx", "npy-metres", "pgm-4095", "point-clouds"],
)
def test_real_frames_are_recognised_however_they_were_saved(hard, case):
    assert recognition.evaluate("pretrained", hard / case).rank1 >= 52 / 54


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("focal-unstated", "--focal-px"),
        ("focal-wrong", "no human size"),
        ("unit-unstated", "--depth-unit-mm"),
    ],
)
def test_real_frames_with_a_wrong_camera_are_refused(hard, case, cause):
    with pytest.raises(DepthgenError, match=cause):
        recognition.evaluate("pretrained", hard / case)
    assert set(
        answers(hard / "plain", hard / case if case != "focal-unstated" else hard / "nobody")
    ) <= {"unreadable", "no face"}


def test_nobody_is_no_face(hard):
    assert answers(hard / "plain", hard / "nobody", sensor="kinect-v2") == ["no face"] * 5


def test_a_real_scan_matches_itself_turned_and_in_metres_and_no_one_else(hard, shared, tmp_path):
    james = shared / "data/scan/james.obj"
    scan = trimesh.load_mesh(james, process=False, skip_materials=True)
    scan.apply_transform(trimesh.transformations.euler_matrix(np.pi / 2, 0, np.pi)).apply_scale(
        1e-3
    )
    scan.export(tmp_path / "a.glb")
    assert recognition.compare("pretrained", james, tmp_path / "a.glb").score > 0.97
    assert set(answers(james, hard / "plain")) == {"unknown"}


def test_real_people_are_recognised_and_real_strangers_are_not_named(shared):
    folder, network = shared / "data/kinect-faces", recognition.load_recogniser("pretrained")
    paths = sorted(folder.glob("p*/*.png"))
    frames = depthgen.Frames.concatenate([depthgen.Frames.from_depth(read(path)) for path in paths])
    found = np.flatnonzero(frames.depth.has_face)
    person, described = found // 54, network.describe(frames[found])
    for size, least in (1, 0.8), (2, 0.75), (3, 0.8):
        false, true = [], []
        for enrolled in itertools.combinations(range(6), size):
            gallery = recognition.Gallery(network)
            gallery.add(list(map(str, enrolled)), frames[[54 * n + 26 for n in enrolled]])
            results = gallery.decide(described, [""] * len(found), 1, gallery.threshold())
            names, is_enrolled = (
                np.array([one.identity or "" for one in results]),
                np.isin(person, enrolled),
            )
            false += list(names[~is_enrolled] != "")
            true += list((names == person.astype(str))[is_enrolled & (found % 54 != 26)])
        assert np.mean(false) <= 0.011
        assert np.sum(true) / (53 * size * math.comb(6, size)) >= least - 0.01
