"""Real captures as a collection: from each record's files to `Frames`."""

import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

import depthgen
from depthgen import Colour, Depth, DepthgenError, Frames, NoFaceError, RawDepth
from depthgen.types import Float32Array, Int64Array
from recognition.captures.camera import Known
from recognition.captures.detector import Detector
from recognition.captures.files import RawColour, Record
from recognition.collection import (
    GALLERY,
    PROBE,
    ROLES,
    STRANGER,
    Collection,
    Decoded,
    Decoder,
    Labels,
    Problem,
)
from recognition.config import Inputs
from recognition.models.recogniser import Part
from recognition.provenance import Provenance
from recognition.results import NO_FACE, UNREADABLE

_AT_ONCE = 32
_MIN_LANDMARK_SPAN_PX = 2
# Training may leave out this share of its captures, or this many if that is under a tenth of them.
_FEW_SHARE, _FEW = 0.02, 3

Result = TypeVar("Result")


class Captures(Collection):
    forgives = False  # whether an unreadable capture is a problem of its own, and no error

    def __init__(
        self, records: list[Record], detector: str | None, uses: frozenset[str] = frozenset()
    ) -> None:
        self.records, self.uses, self._detector = records, uses | {"detector"}, Detector(detector)
        self.problems: dict[int, Problem] = {}
        self.cameras: set[Known] = set()  # of the frames read so far
        # By row. These are slow to find, so they are kept. A found face is kept without its pixels.
        self._faces: dict[int, Depth] = {}
        self._landmarks: dict[int, Float32Array] = {}
        self._trained: dict[tuple[Inputs, bool], Provenance] = {}

    @cached_property
    def labels(self) -> Labels:
        def numbered(texts: list[str]) -> tuple[list[str], Int64Array]:
            distinct, numbers = np.unique(np.array(texts, object), return_inverse=True)
            return distinct.tolist(), numbers

        train, gallery, probe, stranger = (
            np.array([role in r.roles for r in self.records]) for role in ROLES
        )
        is_neutral = np.array([record.is_neutral for record in self.records]) | gallery
        groups = {"subsets": numbered([record.subset for record in self.records])}
        people = numbered([record.identity for record in self.records])
        return Labels(*people, train, gallery, probe, is_neutral, groups, stranger)

    @cached_property
    def _training(self) -> tuple[Int64Array, Int64Array]:
        """The rows, and their labels."""
        rows = np.flatnonzero(self.labels.is_training)
        if not len(rows):
            raise DepthgenError("No capture has the role train.")
        return rows, self.labels.renumbered(rows)

    @property
    def classes(self) -> range:
        return range(self._training[1].max() + 1)

    @property
    def block_sizes(self) -> list[int]:
        return [len(self._training[0])]

    def open_block(self, number: int, inputs: Inputs, threads: int) -> Decoder:
        rows, labels = self._training
        return lambda at: Decoded(self._load(rows[at].item(), inputs), labels[at], at[:, None])

    def read(self, rows: Int64Array, inputs: Inputs, repeat: int = 0) -> Iterator[Part]:
        load = partial(self._attempt, lambda row: self._load(row, inputs), self.forgives)
        loaded = zip(rows[:, None], depthgen.in_bursts(load, rows.tolist(), _AT_ONCE), strict=True)
        return ((row, frames) for row, frames in loaded if frames)

    def _attempt(self, use: Callable[[int], Result], forgives: bool, row: int) -> Result | None:
        try:
            return use(row)
        except DepthgenError as error:
            if not (forgives or isinstance(error, NoFaceError)):
                raise
            status = NO_FACE if isinstance(error, NoFaceError) else UNREADABLE
            self.problems[row] = Problem(status, str(error))
            return None

    def trained(self, inputs: Inputs, complete: bool = True) -> list[Provenance]:
        """Reads every file once, so bad ones show at a run's start and every face is found."""

        def digest(row: int) -> bytes:
            depth, colour = raw = self._read(row, inputs)
            if complete and ((inputs.depth and not depth) or (inputs.rgb and not colour)):
                raise DepthgenError(f"{self.source(row)}: this training needs both depth and rgb.")
            self._to_frames(row, *raw, needs_colour=complete)
            given = [
                *([depth.mm] if isinstance(depth, Depth) else (depth or ())[:3]),
                *(colour or ()),
            ]
            arrays = [np.ascontiguousarray(value) for value in given if value is not None]
            return b"".join(hashlib.sha256(array.data).digest() for array in arrays)

        if (inputs, complete) not in self._trained:
            rows, parts, left_out = self._training[0].tolist(), [], []
            most = max(int(_FEW_SHARE * len(rows)), min(_FEW, len(rows) // 10))
            digests = depthgen.in_bursts(partial(self._attempt, digest, True), rows, _AT_ONCE)
            for row, part in zip(rows, digests, strict=True):
                parts.append(part) if part else left_out.append(row)
                if len(left_out) > most:
                    raise DepthgenError(
                        f"{self.problems[left_out[0]].message} Training may leave out {most:,} of"
                        f" these {len(rows):,} captures, and more than that cannot be used."
                    )
            self._leave_out(left_out, len(rows))
            kept, labels = self._training
            whole = hashlib.sha256(labels.tobytes() + self.labels.is_neutral[kept].tobytes())
            whole.update(b"".join(parts))
            names = (self.records[row].identity for row in kept)
            self._trained[inputs, complete] = Provenance.of_names(whole.hexdigest(), names)
        return [self._trained[inputs, complete]]

    def _leave_out(self, rows: list[int], total: int) -> None:
        if not rows:
            return
        reasons = Counter(self.problems[row].status for row in rows)
        counts = ", ".join(f"{status}: {count:,}" for status, count in reasons.items())
        lines = [f"Left out {len(rows):,} of {total:,} training captures ({counts})."]
        lines += [self.problems[row].message for row in rows]
        logging.getLogger("depthgen").warning("\n".join(lines))
        self.labels.is_training[rows] = False
        del self._training

    def tested(self) -> list[Provenance]:
        enrolled = {record.identity for record in self.records if GALLERY in record.roles}
        probes = [record for record in self.records if PROBE in record.roles]
        for probe in probes:
            if probe.identity not in enrolled:
                raise DepthgenError(
                    f"{probe.where}: the probe {probe.identity!r} has no gallery entry."
                )
        strangers = [record for record in self.records if STRANGER in record.roles]
        for one in strangers:
            if one.identity in enrolled:
                raise DepthgenError(
                    f"{one.where}: the stranger {one.identity!r} is in the gallery."
                )
        return [Provenance.of_names("", (one.identity for one in probes + strangers))]

    def source(self, row: int) -> str:
        return self.records[row].where

    def _load(self, row: int, inputs: Inputs) -> Frames:
        return self._to_frames(row, *self._read(row, inputs))

    def _read(self, row: int, inputs: Inputs) -> tuple[RawDepth | Depth | None, RawColour | None]:
        record = self.records[row]
        with record.naming_errors():
            depth = record.depth() if inputs.depth and record.depth else None
            colour = record.colour() if inputs.rgb and record.colour else None
            if not depth and not colour:
                raise DepthgenError(
                    f"it has no {' or '.join(inputs.modalities)}, which the network needs"
                )
            if record.camera and isinstance(depth, RawDepth):
                height, width = depth.depth_mm.shape
                self.cameras.add(record.camera.known((width, height)))
        return depth, colour

    def _to_frames(
        self,
        row: int,
        depth: RawDepth | Depth | None,
        colour: RawColour | None,
        needs_colour: bool = False,
    ) -> Frames:
        """In the dark, depth does without colour. A face in the colour alone is a photograph."""
        ready = self._with_its_face(row, depth) if isinstance(depth, RawDepth) else depth
        if colour is None:
            return Frames(ready)
        try:
            with self.records[row].naming_errors():
                if row not in self._landmarks:
                    marks = colour.landmarks
                    marks = self._detector.landmarks(colour.rgb) if marks is None else marks
                    _check_landmarks(marks, colour.rgb.shape[1::-1])
                    self._landmarks[row] = marks
        except NoFaceError:
            if needs_colour or not ready:
                raise
            return Frames(ready)
        return Frames(ready, Colour(colour.rgb[None], self._landmarks[row][None]))

    def _with_its_face(self, row: int, raw: RawDepth) -> Depth:
        if row in self._faces:
            return replace(self._faces[row], mm=raw.depth_mm[None])
        found = Frames.from_depth(*raw, name=self.source(row)).depth
        if found is None or not found.has_face[0]:
            raise NoFaceError(f"{self.source(row)}: no face was found in its depth.")
        self._faces[row] = replace(found, mm=np.zeros((1, 1, 1), np.float32))
        return found


def _check_landmarks(landmarks: Float32Array, size: tuple[int, ...]) -> None:
    """Some may be outside a tight crop. Some detectors give shares of the width, not pixels."""
    is_near = (np.abs(landmarks / size - 0.5) < 1).all()
    if not is_near or np.ptp(landmarks, axis=0).max() < _MIN_LANDMARK_SPAN_PX:
        raise DepthgenError(
            f"its landmarks are not the pixels of a face in its {size[0]} x {size[1]} picture"
        )
