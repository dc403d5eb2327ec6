"""Puts the captures in files into a gallery, in memory or stored."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import depthgen
from depthgen import Capture, DepthgenError, NoFaceError
from depthgen.types import BoolArray, Location
from recognition import distributed
from recognition.captures.collection import Captures
from recognition.captures.folders import KINDS
from recognition.captures.layouts import open_data, open_loose
from recognition.checkpoint import Network, load_recogniser
from recognition.collection import GALLERY, Collection
from recognition.config import DataConfig
from recognition.fusion.schemes import DEPTH
from recognition.inference import impostors
from recognition.inference.gallery import Gallery
from recognition.inference.gallery_file import SUFFIX, is_gallery
from recognition.inference.scores import Described
from recognition.models.recogniser import Recogniser, stack
from recognition.rendered import Rendered
from recognition.results import DEFAULT_FALSE_ACCEPT, Enrolment

Paths = Location | Sequence[Location]
_CAPTURE_KEYS = ("sensor", "focal_px", "depth_unit_mm", "detector")
_COMPARED = 100


def as_paths(given: Paths) -> list[Path]:
    return list(
        map(depthgen.local_path, [given] if isinstance(given, str | os.PathLike) else given)
    )


def capture_config(settings: dict[str, Any]) -> DataConfig:
    if odd := set(settings) - set(_CAPTURE_KEYS):
        raise DepthgenError(f"{odd.pop()} is not one of the settings {', '.join(_CAPTURE_KEYS)}.")
    return DataConfig.gather(None, settings)


def describe(
    network: Recogniser,
    data: Collection,
    chosen: BoolArray,
    fast: bool = False,
    compare: bool = False,
) -> tuple[list[str], Described]:
    """The names and descriptions of those chosen rows that show a face."""
    rows, labels = np.flatnonzero(chosen), data.labels
    parts = data.read(rows, network.architecture.inputs)
    described = network.weigh(stack(network.extract(parts, fast, compare)))
    return [
        labels.names[labels.person[row]] for row in rows.tolist() if row not in data.problems
    ], described


def _open(data: Paths, network: Recogniser, config: DataConfig) -> Collection:
    """A rendered dataset gives its neutral frontal samples, as they are."""
    paths = as_paths(data)
    if len(paths) == 1 and paths[0].is_dir() and depthgen.is_dataset(paths[0]):
        return Rendered(depthgen.open_dataset(paths[0]), Capture("none"), 0)
    return open_loose(paths, GALLERY, config, network.architecture.inputs.modalities)


def _describe_all(network: Recogniser, data: Collection) -> tuple[list[str], Described]:
    found = describe(network, data, data.labels.is_gallery)
    if problems := [data.problems[row].message for row in sorted(data.problems)]:
        more = f" Nor was one in {len(problems) - 1:,} more." * (len(problems) > 1)
        raise NoFaceError(f"{problems[0]}{more} Every capture to be enrolled needs a face.")
    return found


def open_gallery(location: Location, network: Recogniser, config: DataConfig) -> Gallery:
    """A stored gallery, or one that is made now of any captures."""
    if is_gallery(path := depthgen.local_path(location)):
        return Gallery.load(path, network)
    gallery, data = Gallery(network), _open(path, network, config)
    names, described = _describe_all(network, data)
    _refuse_one_person(network, data, described)
    gallery.enrol(names, described)
    gallery.cameras |= data.cameras if isinstance(data, Captures) else set()
    return gallery


def _stored(location: Location, must_exist: bool) -> Path:
    if not is_gallery(path := depthgen.local_path(location)):
        raise DepthgenError(f"{path} must be a file whose name ends in {SUFFIX}.")
    if must_exist and not path.exists():
        raise DepthgenError(f"There is no gallery {path}. Make one with `recognition enrol`.")
    return path


def _refuse_namesakes(paths: list[Path]) -> None:
    """A loose file is a person of its name, so `ann/0.png` and `bo/0.png` would become one."""
    firsts: dict[str, Path] = {}
    for path in paths:
        if (
            path.suffix.lower() in KINDS
            and firsts.setdefault(path.stem, path).parent != path.parent
        ):
            raise DepthgenError(
                f"{firsts[path.stem]} and {path} would both be the person {path.stem!r}. Enrol"
                " each with --name, or give a folder that has a subfolder for each person."
            )


def _refuse_one_person(network: Recogniser, data: Collection, described: Described) -> None:
    """Each file of a folder is a person, so one person's own folder would become a crowd."""
    labels, rows = data.labels, np.flatnonzero(data.labels.is_gallery)[:_COMPARED]
    are_files = all(Path(data.source(row)).stem == labels.names[labels.person[row]] for row in rows)
    # Only for weights that were measured: a poor network finds everyone alike.
    if len(rows) < 3 or not are_files or DEPTH not in (network.impostors or {}).keys() & described:
        return
    least = impostors.threshold(network, DEPTH, (), (1, 1), DEFAULT_FALSE_ACCEPT)
    embeddings = described[DEPTH].embedding[: len(rows)]
    if ((embeddings @ embeddings.T).triu(1) >= least).sum() >= math.comb(len(rows), 2) / 2:
        raise DepthgenError(
            f"{data.source(rows[0])} and the files beside it seem to show one person, and each"
            " would become a person of its own. Enrol them with --name, or give a folder that has a"
            " subfolder for each person."
        )


def enrol(
    run: Network,
    data: Paths | None,
    out: Location,
    *,
    name: str | None = None,
    remove: str | Sequence[str] = (),
    **settings: Any,
) -> Enrolment:
    """Make a stored gallery, or change one: erase the people to `remove`, then add `data`.

    With a `name`, all of `data` is that person. Nothing is changed unless all of it works. The
    `settings` are `sensor`, `focal_px`, `depth_unit_mm` and `detector`.
    """
    leaving = [remove] if isinstance(remove, str) else list(remove)
    if not data and (name or not leaving):
        raise DepthgenError("Give captures to enrol, or a person to --remove.")
    if data and name is None:
        _refuse_namesakes(as_paths(data))
    path, config = _stored(out, bool(leaving)), capture_config(settings)
    network = load_recogniser(run, distributed.device())
    names: list[str] = []
    if data:
        captures = _open(data, network, config)
        names, described = _describe_all(network, captures)
        if name is None:
            _refuse_one_person(network, captures, described)
        names = [name] * len(names) if name is not None else names
    with Gallery.editing(path, network) as gallery:
        for one in leaving:
            gallery.remove(one)
        lookalikes = []
        if data:
            gallery.enrol(names, described)
            gallery.cameras |= captures.cameras if isinstance(captures, Captures) else set()
            lookalikes = gallery.lookalikes(names, described)
    added = list(dict.fromkeys(names))
    return Enrolment(
        len(gallery.names), gallery.entries, added, leaving, lookalikes, gallery.threshold()
    )


def calibrate(run: Network, gallery: Location, data: Location, **settings: Any) -> Enrolment:
    """Measure how the people in `data` score against a stored gallery, and keep that with it."""
    path, network = _stored(gallery, True), load_recogniser(run, distributed.device())
    wanted = network.architecture.inputs.modalities
    captures = open_data([data], capture_config(settings), [run], wanted)[0][0]
    names, described = describe(network, captures, np.ones(len(captures.labels.person), bool))
    with Gallery.editing(path, network) as stored:
        stored.calibrate_with(names, described)
    return Enrolment(len(stored.names), stored.entries, [], [], [], stored.threshold())
