"""Finds, embeds, compares and identifies the faces in files."""

import logging
from io import BytesIO
from typing import Any

import numpy as np

import depthgen
from depthgen import DepthgenError, NoFaceError, Output, RawDepth
from depthgen.types import Location
from recognition import distributed
from recognition.captures.files import Record
from recognition.captures.folders import KINDS
from recognition.captures.layouts import Data, open_data, open_loose
from recognition.checkpoint import Network, load_recogniser
from recognition.collection import PROBE
from recognition.config import DataConfig
from recognition.fusion.schemes import DEPTH
from recognition.inference.enrolment import Paths, as_paths, capture_config, open_gallery
from recognition.inference.scores import as_one_attempt
from recognition.models.recogniser import stack
from recognition.results import (
    DEFAULT_TOP,
    NAMED,
    NO_FACE,
    UNREADABLE,
    Comparison,
    Detection,
    Detections,
    Embeddings,
    Identification,
    Identifications,
)


def identify(
    run: Network,
    gallery: Location,
    probes: Paths,
    top: int = DEFAULT_TOP,
    threshold: float | None = None,
    *,
    false_accept: float | None = None,
    clip: bool = False,
    **settings: Any,
) -> Identifications:
    """Say who each probe is, or if they are a `clip` of one attempt, who they all are.

    Both sides may be capture indexes, folders, frames or scans, and the gallery a stored one. A
    stranger gets a name at most at the rate `false_accept`, unless a `threshold` is given. The
    `settings` are `sensor`, `focal_px`, `depth_unit_mm` and `detector`.
    """
    config, network = capture_config(settings), load_recogniser(run, distributed.device())
    enrolled, inputs = open_gallery(gallery, network, config), network.architecture.inputs
    least, paths = enrolled.threshold(false_accept, threshold), as_paths(probes)
    asked = open_loose(paths, PROBE, config, inputs.modalities, frozenset(enrolled.cameras))
    rows = range(len(asked.records))
    features = stack(network.extract(asked.read(np.array(rows), inputs)))
    problems = [asked.problems[row] for row in sorted(asked.problems)]
    unreadable = [one.message for one in problems if one.status == UNREADABLE]
    if clip:
        source = str(paths[0]) + f" and {len(paths) - 1} more" * (len(paths) > 1)
        status = UNREADABLE if len(unreadable) == len(rows) else NO_FACE
        results = [Identification(source, status)]
        if features:
            results = enrolled.decide(network.weigh(as_one_attempt(features)), [source], top, least)
        return Identifications(least, results, unreadable)
    sources = (asked.source(row) for row in rows if row not in asked.problems)
    decided = iter(
        enrolled.decide(network.weigh(features), sources, top, least) if features else ()
    )
    results = [
        Identification(asked.source(row), problem.status, problem=problem.message)
        if (problem := asked.problems.get(row))
        else next(decided)
        for row in rows
    ]
    return Identifications(least, results, unreadable)


def compare(
    run: Network,
    first: Location,
    second: Location,
    threshold: float | None = None,
    *,
    false_accept: float | None = None,
    **settings: Any,
) -> Comparison:
    """Whether two frames, pictures or scans show one person. See `identify`."""
    for path in as_paths([first, second]):
        if path.is_dir() or path.suffix.lower() not in KINDS:
            raise DepthgenError(
                f"{path} is not one frame, picture or scan. For more, see identify."
            )
    found = identify(run, first, second, 1, threshold, false_accept=false_accept, **settings)
    (result,) = found.results
    if not result.matches:
        raise (NoFaceError if result.status == NO_FACE else DepthgenError)(str(result.problem))
    return Comparison(result.matches[0].score, result.status == NAMED, found.threshold)


def detect(run: Network, files: Paths, draw: Location | None = None, **settings: Any) -> Detections:
    """Every face in each depth frame. `draw` is a folder for pictures of what was found.

    All runs have the same finder. For the `settings`, see `identify`.
    """
    load_recogniser(run)
    paths = as_paths(files)
    records = open_loose(paths, PROBE, capture_config(settings), [DEPTH]).records
    folder = depthgen.local_path(draw) if draw else None
    outputs = [
        Output(folder / f"{number:04d}.png", inputs=paths, is_named=False) if folder else None
        for number in range(len(records))
    ]

    def look(job: tuple[Record, Output | None]) -> Detection:
        record, output = job
        try:
            with record.naming_errors():
                raw = record.depth() if record.depth else None
                if not isinstance(raw, RawDepth):
                    raise DepthgenError("it is a colour or an 8-bit picture, and not depth")
                faces = depthgen.find_faces(raw.depth_mm, raw.lens)
        except DepthgenError as error:
            return Detection(record.where, [], str(error))
        if output:
            output.write(depthgen.draw_faces(raw.depth_mm, raw.lens, faces), mode=0o600)
        return Detection(record.where, faces)

    return Detections(list(depthgen.in_bursts(look, zip(records, outputs, strict=True), 64)))


def embed(run: Network, data: Data, out: Location | None = None, **settings: Any) -> Embeddings:
    """An embedding for every sample or capture, in order. `out` is an `.npz` file to write.

    The `settings` are those of `DataConfig`.
    """
    output = Output(out, (".npz",), [run, data]) if out else None
    network = load_recogniser(run, distributed.device())
    inputs = network.architecture.inputs
    faces = open_data([data], DataConfig.gather(None, settings), [run], inputs.modalities)[0][0]
    labels = faces.labels
    rows = np.arange(len(labels.person))
    features = stack(network.extract(faces.read(rows, inputs)))
    if not features:
        raise NoFaceError(faces.problems[0].message)
    for row in sorted(faces.problems):
        logging.getLogger("depthgen").warning("%s Its row is zeros.", faces.problems[row].message)
    found = network.joined(network.weigh(features))
    embeddings = np.zeros((len(rows), found.shape[1]), np.float32)
    embeddings[np.delete(rows, list(faces.problems))] = found
    names = [labels.names[person] for person in labels.person]
    result = Embeddings(embeddings, names, list(map(faces.source, rows.tolist())))
    if output:
        np.savez(file := BytesIO(), **result._asdict())
        output.write(file.getvalue(), mode=0o600)  # real people's embeddings identify them
    return result
