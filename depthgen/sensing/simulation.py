"""Simulates a real capture of rendered faces: the scene around them, then the sensor."""

from dataclasses import replace

import numpy as np

from depthgen.errors import DepthgenError
from depthgen.geometry.cameras import orbit
from depthgen.portable import Streams
from depthgen.sensing import clutter, photo, props
from depthgen.sensing.frames import Depth, Frames
from depthgen.sensing.measure import measure
from depthgen.sensing.sensors import ANY, DEFAULT_SENSOR, NONE, Sensor
from depthgen.sensing.settings import Capture
from depthgen.types import Location

_LENS_ERROR = (0.007, 0.06, 0.06)  # sigmas of the focal length, cx and cy, as shares of the first


def simulate(
    frames: Frames,
    capture: Capture | Sensor | Location = DEFAULT_SENSOR,
    streams: Streams | int | None = None,
    *,
    seed: int | None = None,
    exact: bool = False,
) -> Frames:
    """What a sensor would capture of clean frames.

    With a `seed`, frame i gets the same noise in any call. With `streams`, one for each frame, its
    own stream decides all that happens to it, whatever batch it is in. Clutter also puts error
    into the nose, the pose and the landmarks, unless they are to be `exact`.
    """
    capture = capture if isinstance(capture, Capture) else Capture(capture)
    if not isinstance(frames, Frames) or frames.depth is None or not frames.depth.is_metric:
        raise DepthgenError("Simulating a capture needs Frames with depth in millimetres.")
    if streams is not None and seed is not None:
        raise DepthgenError("Give streams or a seed, not both.")
    streams = _streams_for(frames, seed or 0 if streams is None else streams)
    depth, colour = frames.depth, frames.colour
    if not len(frames):
        return frames
    if capture.clutter:
        depth, colour = clutter.dress(depth, colour, streams.child("scene"))
    if capture.sensor != NONE:
        depth = _sense(depth, capture, streams.child("sensor"))
        colour = colour and photo.expose(colour, depth.nose[:, 2], streams.child("photo"))
    frames = Frames(depth, colour)
    return misplace(frames, streams) if capture.clutter and not exact else frames


def _streams_for(frames: Frames, streams: Streams | int) -> Streams:
    if isinstance(streams, int | np.integer):
        return Streams.seeded(streams).child(np.arange(len(frames)))
    if not isinstance(streams, Streams) or streams.states.shape != (len(frames),):
        raise DepthgenError(
            f"{len(frames)} frames need as many streams, or one plain seed: use seed=0, or"
            " Streams.seeded(seed).child(sample_numbers)."
        )
    return streams


def misplace(frames: Frames, streams: Streams | int) -> Frames:
    """Move the nose tip, the pose and the landmarks by as much as a finder or a person errs."""
    streams = _streams_for(frames, streams)
    depth, colour = frames.depth, frames.colour
    if depth is not None and depth.is_metric:
        error = streams.child("nose").normal(3) * props.NOSE_ERROR_MM
        error[:, :2] *= depth.intrinsics[:, :2] / depth.nose[:, 2:]
        depth = replace(depth, nose=(depth.nose + error).astype(np.float32))
        if depth.head_to_camera is not None:
            angles = streams.child("pose").normal(3) * props.POSE_ERROR_DEG
            turns = orbit(np.zeros(3), angles, np.array(0.0))[..., :3] * [[1], [-1], [-1]]
            depth = replace(depth, head_to_camera=depth.head_to_camera @ turns.astype(np.float32))
    if colour is not None:
        span = np.ptp(colour.landmarks, axis=1).max(1)[:, None, None]
        error = 0.025 * span * streams.child("landmarks").normal(10).reshape(-1, 5, 2)
        colour = replace(colour, landmarks=(colour.landmarks + error).astype(np.float32))
    return Frames(depth, colour)


def _sense(depth: Depth, capture: Capture, streams: Streams) -> Depth:
    choices, (which, along) = capture.sensors, streams.uniform(2).T
    chosen = (which * len(choices)).astype(int)
    if capture.in_place:
        return measure(depth, choices, chosen, streams)
    near, far = np.array([sensor.usual_mm for sensor in choices])[chosen].T
    distance = near + (far - near) * along
    distance[:] = capture.distance_mm or distance
    roll = (
        np.radians(props.ROLL_DEG * bool(capture.clutter)) * streams.child("roll").normal(1)[:, 0]
    )
    seen = measure(depth, choices, chosen, streams, (distance, roll))
    return _miscalibrated(seen, streams) if capture.sensor == ANY else seen


def _miscalibrated(depth: Depth, streams: Streams) -> Depth:
    """A focal length is seldom known exactly, and a crop has lost its principal point."""
    errors, lens = streams.child("lens").normal(3) * _LENS_ERROR, depth.intrinsics.copy()
    lens[:, 2:] += lens[:, :2] * errors[:, 1:]
    lens[:, :2] *= 1 + errors[:, :1]
    return replace(depth, intrinsics=lens)
