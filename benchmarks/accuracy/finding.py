"""Faces in rendered rooms from 0.25 to 2 m, each frame in a quarter turn of its own."""

import numpy as np

import depthgen
from depthgen import Recipe
from recognition.results import markdown

NOSE_TIP = 30
SENSORS = ("none", "kinect-v2", "realsense-d435")


def look(job):
    """Whether there is a face, whether its nose shows, the nose's error, and the other faces."""
    number, sample = job
    mm, turns = sample.depth_mm if sample.captured is None else sample.captured_mm, number % 4
    (fx, fy, cx, cy), (u, v, z) = sample.intrinsics, sample.nose
    for _ in range(turns):
        last = mm.shape[1] - 1
        mm, (fx, fy, cx, cy), (u, v) = np.rot90(mm), (fy, fx, cy, last - cx), (v, last - u)

    def point(u, v, z):
        return np.array([(u - cx) / fx * z, (v - cy) / fy * z, z])

    try:
        faces = depthgen.find_faces(mm, (fx, fy, cx, cy))
    except depthgen.DepthgenError:  # it took the camera for a wrong one
        return sample.identity >= 0, sample.landmarks_3d[NOSE_TIP, 3], np.inf, 0, 1
    errors = [np.linalg.norm(point(*face.nose) - point(u, v, z)) for face in faces]
    others = sum(not error < 60 for error in errors)
    return (
        sample.identity >= 0,
        sample.landmarks_3d[NOSE_TIP, 3],
        (errors or [np.inf])[0],
        others,
        0,
    )


def measure(model, share, only, **_):
    rows = []
    for sensor in only or SENSORS:
        camera = {"outputs": "landmarks"}
        if sensor != "none":
            camera = {"outputs": "landmarks,captured", "sensor": sensor}
        people = max(round(1000 * share), 2)
        recipe = Recipe(ids=people, expr=2, views=1, seed=2024, scene="room", **camera)
        samples = enumerate(depthgen.open_dataset(recipe, model))
        has_face, shows, error, others, refused = np.array(
            list(depthgen.in_bursts(look, samples, 64))
        ).T
        face, nobody = has_face > 0, has_face == 0
        rows.append(
            [
                sensor,
                float(np.mean(error[face] < 10)),
                float(np.mean(error[face & (shows > 0)] < 10)),
                f"{np.count_nonzero(others[face])} of {face.sum():,}",
                f"{np.count_nonzero(others[nobody])} of {nobody.sum():,}",
                int(refused.sum()),
            ]
        )
    head = [
        "Sensor",
        "Within 10 mm",
        "Where the nose shows",
        "A false face beside someone",
        "A false face with nobody",
        "Refused",
    ]
    return markdown(head, rows)
