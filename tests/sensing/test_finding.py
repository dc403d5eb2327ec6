"""The finder, against the renderer's own noses and poses and a real person's labels."""

import csv

import numpy as np
import pytest
from PIL import Image

from depthgen import (
    Camera,
    DepthgenError,
    Frames,
    Recipe,
    Windows,
    find_faces,
    open_dataset,
    prepare,
)

KINECT = (365, 365, 255.5, 211.5)


def rooms(head, count, **keys):
    shape = {"ids": count, "expr": 1, "views": 1, "seed": 77, "scene": "room"}
    return list(open_dataset(Recipe(**shape | keys, sensor="kinect-v2", outputs="captured"), head))


@pytest.fixture(scope="module")
def sitting(head):
    near = {"max_yaw": 30, "max_pitch": 15, "max_roll": 10, "distance_mm": (600, 1000)}
    return rooms(head, 4, empty_share=0, photo_share=0, **near)


def test_a_window_shows_a_ball_at_its_true_size_from_anywhere():
    v, u = np.indices((424, 512))
    rays = np.dstack([(u - 255.5) / 365, (v - 211.5) / 365, np.ones(u.shape)])
    for centre in np.array([(0, 0, 1500), (-420, 300, 900)], float):
        a, b = (rays * rays).sum(2), rays @ centre
        gap = b * b - a * (centre @ centre - 60**2)
        mm = np.where(gap > 0, (b - np.sqrt(abs(gap))) / a, 0)
        (window,) = Windows.at(centre[None]).rolled(0.7).cut(mm, KINECT, 32, 5.0)[0]
        assert (window < 1).sum() * 25 == pytest.approx(np.pi * 60**2, rel=0.05)
        assert window.min() == pytest.approx(-60 / 110, abs=0.01)


def test_faces_are_found_in_rooms_with_their_poses_and_nothing_else_is(head):
    errors, angles, extra = [], [], 0
    for one in rooms(head, 120, empty_share=0.2, photo_share=0.15):
        faces = find_faces(one.captured_mm, one.intrinsics)
        extra += len(faces[one.identity >= 0 :])
        if one.identity >= 0:
            gap = np.subtract(faces[0].nose, one.nose) if faces else np.full(3, 1e3)
            errors.append(np.linalg.norm(gap * (one.nose[2] / 365, one.nose[2] / 365, 1)))
            for face in faces[:1]:
                found = np.array([face.yaw_deg, face.pitch_deg, face.roll_deg])
                angles.append(abs(found - (one.yaw_deg, one.pitch_deg, one.roll_deg)))
    assert np.mean(np.array(errors) < 10) > 0.96
    assert extra <= 1
    assert np.median(angles, 0).max() < 3.5


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_turned_frame_gives_the_same_face_and_the_same_crop(sitting, turns):
    for one in sitting:
        plain, turned = (Frames.from_depth(np.rot90(one.captured_mm, k)) for k in (0, turns))
        marked = np.zeros((424, 512))
        marked[round(one.nose[1]), round(one.nose[0])] = 1
        assert (
            abs(np.argwhere(np.rot90(marked, turns))[0, ::-1] - turned.depth.nose[0, :2]).max() < 5
        )
        assert turned.depth.quarter_turns.tolist() == [4 - turns]
        assert abs(prepare(plain) - prepare(turned))[0, 0].mean() < 0.03


def test_each_of_several_faces_is_found_and_frames_take_the_nearest(head):
    def person(seed, x, z):
        pose = [[1, 0, 0, x], [0, -1, 0, 0], [0, 0, -1, z]]
        camera = Camera(world_to_camera=pose, intrinsics=KINECT)
        recipe = Recipe(ids=1, expr=1, seed=seed, size=(512, 424), cameras=[camera])
        return open_dataset(recipe, head)[0]

    people = [person(1, -450, 1500), person(2, 0, 1100), person(3, 300, 800)]
    mm = sum(one.depth_mm for one in people)
    noses = sorted(face.nose for face in find_faces(mm, KINECT))
    assert np.allclose(noses, [one.nose for one in people], atol=5)
    assert np.allclose(Frames.from_depth(mm).depth.nose, people[2].nose, atol=5)


@pytest.mark.parametrize(
    ("factor", "focal_px", "cause"),
    [
        (4, 365, "0.25 times"),
        (10, 365, "0.1 times"),
        (1e-3, 365, "1000 times"),
        (1, 228, "human size"),
        (1, 600, "human size"),
    ],
)
def test_a_unit_or_a_focal_length_that_cannot_be_right_is_refused(sitting, factor, focal_px, cause):
    for one in sitting:
        with pytest.raises(DepthgenError, match=cause):
            Frames.from_depth(one.captured_mm * factor, focal_px)


def test_a_frame_with_nobody_has_no_face():
    frames = Frames.from_depth(
        [np.zeros((40, 50)), np.full((40, 50), 800), np.full((40, 50), 9000)]
    )
    assert not frames.depth.has_face.any()


def test_real_faces_are_found_at_their_labels(shared):
    folder, errors = shared / "data/kinect-faces", []
    for row in csv.DictReader((folder / "index.csv").read_text().splitlines()):
        u, v, mm = Frames.from_depth(Image.open(folder / row["depth"])).depth.nose[0]
        errors.append(np.hypot(u - int(row["nose_x"]), v - int(row["nose_y"])) * mm / 365)
    assert np.mean(np.array(errors) < 10) >= 0.98
    assert all(error < 25 or error > 1e5 for error in errors)  # it may be missed, but not misplaced
