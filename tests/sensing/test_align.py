"""Fitting the template and unwrapping, against geometry and against known poses."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from depthgen import (
    Camera,
    Capture,
    Depth,
    DepthgenError,
    Preparation,
    Recipe,
    Template,
    make_template,
    misplace,
    open_dataset,
    prepare,
    render_faces,
    simulate,
)
from depthgen.portable import Streams
from depthgen.sensing import pose
from depthgen.sensing.unwrap import unwrap

ALIGNED = Preparation(scaling="aligned", size=48)


@pytest.mark.parametrize("seed", range(4))
def test_a_cylinder_unwraps_to_its_height_above_the_mean_in_any_pose(seed):
    """The depth is where each ray meets a cylinder round the template's axis."""
    rng = np.random.default_rng(seed)
    turn = Rotation.from_euler("yxz", rng.uniform(-1, 1, 3) * (30, 20, 180), degrees=True)
    head, nose = turn.as_matrix() @ np.diag([1, -1, -1]), rng.uniform(-1, 1, 3) * 90 + (0, 0, 600)
    radius, lens = rng.uniform(74, 86), np.float32([[500, 520, 200, 190]])
    v, u = np.indices((400, 420))
    rays = np.dstack([(u - 200) / 500, (v - 190) / 520, np.ones(u.shape)]) @ head
    eye = -nose @ head + (0, 0, 95)
    a, b = (rays[..., ::2] ** 2).sum(2), rays[..., ::2] @ eye[::2]
    gap = b * b - a * (eye[::2] @ eye[::2] - radius**2)
    mm = np.where(gap > 0, (-b - np.sqrt(abs(gap))) / a, 0).astype(np.float32)
    out = np.empty((1, 4, 48, 48), np.float32)
    unwrap(mm[None], lens, np.c_[head, nose][None], np.full((64, 64), 80, np.float32), out)
    height, detail, coverage, mask = out[0]
    assert (mask[:, 14:34] == 1).all()
    assert np.allclose(5 * height[mask == 1], radius - 80, atol=0.01)
    assert abs(detail).max() < 0.01
    facing = -nose @ head[:, 2] / np.linalg.norm(nose)
    # A pixel's area is taken in the middle of the head, 55 mm behind the nose tip.
    nearer = ((nose[2] - 55 * head[2, 2]) / (nose[2] - (95 - radius) * head[2, 2])) ** 2
    assert coverage[20:28, 20:28].mean() == pytest.approx(facing * nearer * radius / 80, abs=0.05)


def test_a_mirrored_frame_gives_the_mirrored_map(head):
    depth = open_dataset(Recipe(ids=2, expr=2), head).frames(range(12)).depth
    nose, flip = depth.nose * (-1, 1, 1) + (127, 0, 0), np.diag([-1, 1, 1])
    other = Depth(depth.mm[..., ::-1], depth.intrinsics, nose, flip @ depth.head_to_camera @ flip)
    difference = prepare(depth, ALIGNED) - prepare(other, ALIGNED)[..., ::-1]
    assert np.percentile(abs(difference), 99) < 0.02


def test_the_pose_holds_under_a_large_pitch_and_an_open_mouth(head):
    people = head.identity.draw(Streams.seeded(3).child(np.arange(8)))
    jaw = np.array(head.expression.names) == "jawOpen"
    faces = np.vstack([np.r_[one, jaw * amount] for one in people for amount in (0, 1)])
    cameras = [Camera(yaw_deg=y, pitch_deg=p) for y, p in [(0, 0), (0, 40), (0, -40), (50, 20)]]
    clean = render_faces(head, faces, cameras, outputs="depth").frames
    exact = simulate(clean, Capture(clutter=False))
    start, template = misplace(exact, 0).depth, Template.load()
    points = np.vstack([template.arrays.points[:3], np.ones(512)])

    def wander_mm(poses):
        """How far the template lies from where it does on the same person's other frames."""
        true = exact.depth.poses
        own = (true[..., :3].mT @ (poses @ points - true[..., 3:])).reshape(8, 8, 3, -1)
        return np.sqrt(np.square(own - own.mean(1, keepdims=True)).sum(2).mean(2))

    fitted = pose.fit(start.mm, start.intrinsics, start.poses, template)
    assert wander_mm(start.poses).mean() > 5
    assert wander_mm(fitted.poses).mean() < 2
    assert wander_mm(fitted.poses).max() < 5
    assert np.allclose(fitted.poses[..., :3] @ fitted.poses[..., :3].mT, np.eye(3), atol=1e-5)


def test_a_sensor_keeps_the_pose_true_to_the_rolled_frame(head):
    frames = open_dataset(Recipe(ids=6, expr=1, views=1), head).frames(range(6))
    seen = simulate(frames[[0, 1, 2, 3, 4, 5] * 4], "kinect-v2", exact=True).depth
    fitted = pose.fit(seen.mm, seen.intrinsics, seen.poses, Template.load()).poses
    given, found = (np.degrees(poses[:, 1, 0]) for poses in (seen.poses, fitted))
    assert given.std() > 2.5
    assert np.median(abs(given - found)) < 0.7


def test_aligning_needs_no_pose_and_survives_any_numbers(head):
    depth = open_dataset(Recipe(ids=2, expr=1, views=3), head).frames(range(6)).depth
    bare = Depth(depth.mm, depth.intrinsics, depth.nose)
    assert abs(prepare(bare, ALIGNED) - prepare(depth, ALIGNED))[:, 0].mean() < 0.08
    rng = np.random.default_rng(0)
    lens, nose = 10 ** rng.uniform(-3, 6, (60, 4)), 10 ** rng.uniform(-3, 4, (60, 3))
    wild = Depth(depth.mm[[0] * 60], lens, nose, rng.normal(size=(60, 3, 3)))
    assert np.isfinite(prepare(wild, ALIGNED)).all()


def test_a_template_is_the_mean_of_its_model_and_travels_as_text(head):
    template = make_template([head], 40)
    mean = render_faces(head, head.identity.draw(Streams.seeded(1).child([0]), 0), outputs="depth")
    own = Preparation(scaling="aligned", size=48, template=template)
    assert np.median(abs(5 * prepare(mean.frames, own)[0, 0])) < 0.8
    assert Preparation.model_validate_json(own.model_dump_json()) == own != ALIGNED
    with pytest.raises(DepthgenError, match="template"):
        Preparation.checked(scaling="aligned", template={"radii": "AAAA", "points": "AAAA"})
    with pytest.raises(DepthgenError, match="only with the scaling aligned"):
        Preparation.checked(template=template)


def test_any_sensor_spans_coarse_and_fine_and_clean_and_noisy(head):
    frames = open_dataset(Recipe(ids=1, expr=1, views=1), head).frames([0] * 96)
    seen = simulate(frames, Capture("any", clutter=False))
    pixel_mm = seen.depth.nose[:, 2] / seen.depth.intrinsics[:, 0]
    noise = prepare(seen, ALIGNED)[:, 1, 4:10, 16:32].std((1, 2))
    assert (pixel_mm.min() < 1.8, pixel_mm.max() > 3.2, noise.max() > 5 * noise.min()) == (
        True,
    ) * 3
