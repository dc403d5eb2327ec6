"""The public functions check their arrays, because the kernels behind them do not."""

from dataclasses import replace

import numpy as np
import pytest

import depthgen
from depthgen import Capture, DepthgenError, Frames, Preparation, Recipe, prepare, simulate
from depthgen.portable import Streams


@pytest.fixture(scope="module")
def frames():
    return depthgen.open_dataset(Recipe(ids=8, expr=1, views=2, outputs="rgb")).frames(slice(None))


def changed(frames, **fields):
    return Frames(replace(frames.depth, **fields))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda f: simulate(f, Capture(), Streams.seeded(0)), "16 frames need as many streams"),
        (lambda f: simulate(f.depth), "needs Frames"),
        (lambda f: simulate(changed(f, head_to_camera=None)), "the head's pose"),
        (
            lambda f: simulate(replace(f, colour=replace(f.colour, rgb=f.colour.rgb[:, :9]))),
            "registered",
        ),
        (lambda f: changed(f, intrinsics=f.depth.intrinsics[:1]), r"should have \(16, 4\)"),
        (lambda f: changed(f, mm=f.depth.mm[0]), r"should have \(N, H, W\)"),
        (lambda f: changed(f, mm=f.depth.mm.astype(str)), "should hold float32"),
        (lambda f: changed(f, nose=f.depth.nose * np.nan), "noses must be numbers"),
        (lambda f: changed(f, intrinsics=0 * f.depth.intrinsics), "focal lengths"),
        (lambda f: Frames(f.depth, f[:3].colour), "16 depth images and 3 pictures"),
        (lambda f: Frames(f.depth.mm), "Frames.from_depth"),
        (lambda f: replace(f.colour, rgb=f.colour.rgb / 255), "should hold uint8"),
        (lambda f: prepare(f.depth, Preparation(), np.empty((1, 4, 128, 128), "f4")), "out has"),
        (lambda f: prepare(f.depth, Preparation(), np.empty((16, 4, 128, 128))), "float32"),
        (lambda f: Frames.from_depth(f.depth.mm / 1000), "at 0: .* about 1000 times"),
        (lambda f: Capture("none", distance_mm=600), "needs a sensor"),
    ],
)
def test_a_bad_argument_is_refused_with_its_cause(frames, call, cause):
    with pytest.raises(DepthgenError, match=cause):
        call(frames)


def test_a_mesh_that_would_be_read_out_of_bounds_is_refused(toy):
    for call in (
        lambda: replace(toy.mesh, triangles=toy.mesh.triangles + 1),
        lambda: replace(toy.mesh, basis=toy.mesh.basis[1:]),
        lambda: replace(toy, landmarks={"center.nose.tip": 10**6}),
        lambda: toy.mesh.vertices(np.zeros((2, 1), "f4")),
    ):
        with pytest.raises(DepthgenError):
            call()


def test_any_layout_and_number_type_gives_the_same_result(frames):
    odd = changed(
        frames, mm=np.asfortranarray(frames.depth.mm, float), nose=frames.depth.nose.tolist()
    )
    streams = Streams.seeded(5).child(np.arange(16))
    expected = prepare(simulate(frames, Capture("mix"), streams).depth, Preparation())
    assert np.array_equal(prepare(simulate(odd, "mix", seed=5)), expected)
    assert not np.array_equal(prepare(simulate(odd, "mix", 6)), expected)


def test_a_raw_array_gets_its_nose_and_loses_its_missing_readings(frames):
    mm = np.where(
        frames.depth.mm > 0, frames.depth.mm, np.resize([np.nan, np.inf, 65535], (128, 128))
    )
    found = Frames.from_depth(mm, focal_px=380).depth
    assert np.array_equal(found.mm, frames.depth.mm)
    assert np.abs(found.nose - frames.depth.nose).max() < 7
    assert np.array_equal(Frames.from_depth(mm[3], 380).depth.nose, found.nose[3:4])
