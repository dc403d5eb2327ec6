"""Lock3DFace: Kinect v2 clips, as folders of frames or as RAW files."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import depthgen
from depthgen import DepthgenError, RawDepth
from depthgen.portable import Streams
from recognition.captures import files, table
from recognition.captures.camera import StatedCamera
from recognition.captures.files import RawColour, Record
from recognition.collection import GALLERY, PROBE, TRAIN
from recognition.config import DataConfig

_NAME = re.compile(
    r"(\d{3})_Kinect_(NU|FE|PS|OC)_(\d+)(DEPTH|COLOR|RGB|INFRARED)(\.raw|\.txt)?", re.I
)
_SECOND_VISITS = range(601, 774)
_DEPTH_SHAPE, _COLOUR_SHAPE = (424, 512), (1080, 1920, 4)
_FOCAL_PX = depthgen.load_sensor("kinect-v2").focal_px
USES = frozenset({"second_visits", "split", "every"})
_TRAINING_SHARE = 340 / 509
_MAX_LEVELS = 3

Clip = tuple[int, str, int]  # prefix, subset, take


def _find(folder: Path) -> dict[Clip, dict[str, Path]]:
    clips: dict[Clip, dict[str, Path]] = defaultdict(dict)
    for parent, folders, names in os.walk(folder, followlinks=True):
        for match in filter(None, map(_NAME.fullmatch, sorted(folders + names))):
            kind = {"RGB": "COLOR"}.get(match[4].upper(), match[4].upper())
            kind += "-LABEL" * (match[0].lower().endswith(".txt"))
            clips[int(match[1]), match[2].upper(), int(match[3])][kind] = Path(parent, match[0])
        is_deep = len(Path(parent).relative_to(folder).parts) >= _MAX_LEVELS
        folders[:] = (
            [] if is_deep else sorted(name for name in folders if not _NAME.fullmatch(name))
        )
    return {clip: found for clip, found in sorted(clips.items()) if {"DEPTH", "COLOR"} & set(found)}


def matches(folder: Path) -> bool:
    return bool(_find(folder))


def read(folder: Path, config: DataConfig) -> list[list[Record]]:
    clips = _find(folder)
    person_of = _people({prefix for prefix, _, _ in clips}, config.second_visits)
    people = sorted(set(person_of.values()))
    trained = _training_people(people, config)
    enrolled, records = set(), []
    for (prefix, tag, _), found in clips.items():
        if "DEPTH" not in found:
            raise DepthgenError(f"{found['COLOR']} has no depth clip beside it.")
        person, subset = person_of[prefix], "TM" if prefix in _SECOND_VISITS else tag
        depths = _depth_frames(found["DEPTH"], _nose(found.get("INFRARED-LABEL")))
        colours = _colour_frames(found["COLOR"]) if "COLOR" in found else {}
        for number in list(depths)[:: config.every]:
            role = TRAIN if person in trained else PROBE
            if role == PROBE and subset == "NU" and person not in enrolled:
                role = GALLERY
                enrolled.add(person)
            where = f"{found['DEPTH']}, frame {number}"
            records.append(
                Record(
                    where,
                    person,
                    (role,),
                    subset,
                    subset == "NU",
                    depths[number],
                    colours.get(number),
                )
            )
    return [records]


def _training_people(people: list[str], config: DataConfig) -> set[str]:
    if config.split:
        return read_split(config.split, people)
    # Each person's draw is their own, so a missing folder does not reshuffle everyone else.
    streams = Streams.seeded(config.seed).child("split")
    shuffled = sorted(people, key=lambda person: streams.child(person).bits(1).item())
    return set(shuffled[: round(len(people) * _TRAINING_SHARE)])


def read_split(path: Path, people: list[str]) -> set[str]:
    try:
        saved = json.loads(path.read_text("utf-8-sig"))
        train, test = (
            {str(person).zfill(3) for person in saved[part]} for part in ("train", "test")
        )
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise DepthgenError(
            f"Cannot use {path} as a split with the lists train and test ({error})."
        ) from error
    if odd := (train & test) | (set(people) - train - test):
        raise DepthgenError(f"{path} must have each person in one list, and {min(odd)} is not.")
    return train


def _people(prefixes: set[int], path: Path | None) -> dict[int, str]:
    """A second visit has a prefix of its own, and only a table says whose it is."""
    first_visit = {prefix: prefix for prefix in prefixes if prefix not in _SECOND_VISITS}
    known = set(first_visit)
    rows = (
        table.read_table(path, {"prefix", "person"}.issubset, "the columns prefix and person")
        if path
        else []
    )
    for row in rows:
        prefix, person = row.number("prefix"), row.number("person")
        if prefix is None or person is None:
            raise row.error("it needs both a prefix and a person")
        if int(prefix) in prefixes and (
            person not in known or first_visit.setdefault(int(prefix), int(person)) != person
        ):
            raise row.error(
                f"{person:03.0f} is not the one first visit that {prefix:03.0f} belongs to"
            )
    if missing := sorted(prefixes - set(first_visit)):
        raise DepthgenError(
            f"Lock3DFace's prefixes 601 to 773 are second visits of known people, and"
            f" {len(missing)} of them, from {missing[0]}, have no person. List them in a CSV with"
            " the columns prefix and person, and give it with --second-visits."
        )
    return {prefix: f"{person:03d}" for prefix, person in first_visit.items()}


def _nose(label: Path | None) -> tuple[float, float] | None:
    """The third of five points, where zero means that it was not marked."""
    if label is None:
        return None
    points = re.findall(r"x:\s*(-?\d+\.?\d*)\s+y:\s*(-?\d+\.?\d*)", label.read_text("latin-1"))
    if len(points) != 5:
        raise DepthgenError(f"{label} has {len(points)} points like `x:291 y:253`, not 5.")
    u, v = map(float, points[2])
    return (u, v) if u > 0 and v > 0 else None


def _numbered(folder: Path) -> dict[int, Path]:
    found = {
        int(path.stem): path
        for path in files.listed(folder, depthgen.PICTURE_SUFFIXES)
        if path.stem.isdecimal()
    }
    if not found:
        raise DepthgenError(f"{folder} holds no frames such as 01.png.")
    return dict(sorted(found.items()))


def _raw_frames(path: Path, frame_bytes: int) -> range:
    count, rest = divmod(path.stat().st_size, frame_bytes)
    if rest or not count:
        raise DepthgenError(
            f"{path} is cut short: it is not a whole number of {frame_bytes:,}-byte frames."
        )
    return range(1, count + 1)


def _raw(path: Path, number: int, shape: tuple[int, ...], dtype: str) -> np.ndarray:
    count = int(np.prod(shape))
    return np.fromfile(
        path, dtype, count, offset=(number - 1) * count * np.dtype(dtype).itemsize
    ).reshape(shape)


def _raw_depth(path: Path, number: int, nose: tuple[float, float] | None) -> RawDepth:
    return RawDepth(_raw(path, number, _DEPTH_SHAPE, "<u2").astype(np.float32), _FOCAL_PX, nose)


def _raw_colour(path: Path, number: int) -> RawColour:
    return RawColour(np.ascontiguousarray(_raw(path, number, _COLOUR_SHAPE, "u1")[..., 2::-1]))


def _depth_frames(
    path: Path, nose: tuple[float, float] | None
) -> dict[int, Callable[[], RawDepth]]:
    if path.is_dir():
        return {
            n: partial(files.read_depth, frame, StatedCamera(fx=_FOCAL_PX), nose)
            for n, frame in _numbered(path).items()
        }
    return {
        n: partial(_raw_depth, path, n, nose)
        for n in _raw_frames(path, 2 * int(np.prod(_DEPTH_SHAPE)))
    }


def _colour_frames(path: Path) -> dict[int, Callable[[], RawColour]]:
    if path.is_dir():
        return {n: partial(files.read_colour, frame) for n, frame in _numbered(path).items()}
    return {
        n: partial(_raw_colour, path, n) for n in _raw_frames(path, int(np.prod(_COLOUR_SHAPE)))
    }
