"""Finds the faces in a depth frame, with two small networks that were trained on rendered rooms.

The *scan* looks at a coarse window on everything that bulges, and points to where a nose may be.
The *judge* looks there more closely in each quarter turn, and follows the best turn to the nose.
How well the template then fits is a second opinion, which owes nothing to rendered clutter.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from depthgen._runtime.files import reporting
from depthgen.errors import DepthgenError
from depthgen.geometry.cameras import rotation_along
from depthgen.sensing import pose
from depthgen.sensing.template import Template, finder_folder
from depthgen.sensing.windows import RANGE_MM, Windows, checked_frame
from depthgen.types import Float32Array, Float64Array, Int64Array, Location

Network = Callable[[Float32Array], Float32Array]

_MAX_CANDIDATES, _ALWAYS_FOLLOWED = 24, 6
_APART_MM, _FACES_APART_MM = 35.0, 90.0
# As logits.
_CANDIDATE, _WORTH_FOLLOWING, _FACE = -3.0, -4.0, 0.8
# A fit's merit is its support, less this much for each mm of misfit within these bounds.
_PER_MM, _MISFIT_MM = 0.1, (1.5, 2.6)
_MERITS, _OPINIONS = (0.58, 0.67, 0.72, 0.8, 0.86), (-2.2, 0, 3, 8, 12)  # what each adds to a logit


class Look(NamedTuple):
    """What a network is shown."""

    file: str
    side: int
    pixel_mm: float
    offset_mm: float  # the unit of the way to the nose that it gives


@dataclass(frozen=True)
class Face:
    """The angles are those of a rendered sample: they say where the camera is, from the head."""

    nose: tuple[float, float, float]  # the tip's u, v and depth in mm
    yaw_deg: float
    pitch_deg: float
    roll_deg: float
    score: float  # from 0 to 1
    size: float  # against an average adult's, if the camera is as stated
    head_to_camera: Float64Array = field(repr=False, compare=False)  # (3, 3)

    @property
    def quarter_turns(self) -> int:
        """How often to turn the picture anticlockwise for the face to stand up."""
        return round(-self.roll_deg / 90) % 4


class Verdicts(NamedTuple):
    """What the judge makes of M windows, in the camera's frame."""

    windows: Windows
    logits: Float32Array
    noses: Float64Array
    forward: Float64Array
    up: Float64Array
    log_size: Float32Array


@dataclass(frozen=True)
class Finder:
    """Both networks take (M, 1, side, side) windows, and give a logit and the way to the nose.

    The judge goes on with the head's forward and up directions, and the log of its size.
    """

    scan: Network
    judge: Network
    template: Template
    SCAN: ClassVar[Look] = Look("scan.onnx", 16, 13.0, 40.0)
    JUDGE: ClassVar[Look] = Look("judge.onnx", 32, 5.5, 20.0)

    @staticmethod
    def load(folder: Location | None = None) -> "Finder":
        """By default the one in `DEPTHGEN_FINDER`, or else the one that comes with depthgen."""
        return _load(Path(folder or finder_folder()), os.getpid())

    @staticmethod
    def files() -> list[Path]:
        """Those of the default one."""
        return [
            finder_folder() / name for name in (Finder.SCAN.file, Finder.JUDGE.file, Template.FILE)
        ]

    def find(
        self, mm: Float32Array, lens: Float32Array, within_mm: tuple[float, float] = RANGE_MM
    ) -> list[Face]:
        """The faces in (H, W) depth, the surest first. `lens` is fx, fy, cx and cy."""
        mm, lens = checked_frame(mm, lens)
        found = self.follow(
            mm, lens, self.candidates(mm, lens, within_mm), _WORTH_FOLLOWING, _ALWAYS_FOLLOWED
        )
        found = self._with_the_fit(mm, lens, found)
        best = _apart(found.noses, found.logits, _FACE, _FACES_APART_MM)
        return [_face(found, row, lens) for row in best]

    def face_at(self, mm: Float32Array, lens: Float32Array, tip_mm: Float64Array) -> Face:
        """What it makes of the place where a nose is said to be, however low the score."""
        mm, lens = checked_frame(mm, lens)
        found = self.follow(mm, lens, tip_mm[None], -np.inf)
        return _face(self._with_the_fit(mm, lens, found), 0, lens)

    def candidates(
        self, mm: Float32Array, lens: Float32Array, within_mm: tuple[float, float] = RANGE_MM
    ) -> Float64Array:
        """(M, 3) points that may be near a nose."""
        seeds = Windows.on_bulges(mm, lens, within_mm)
        if not len(seeds.centres):
            return seeds.centres
        said = self.scan(seeds.cut(mm, lens, *self.SCAN[1:3]))
        noses = seeds.centres + seeds.to_camera(said[:, 1:4] * self.SCAN.offset_mm)
        return noses[_apart(noses, said[:, 0], _CANDIDATE, _APART_MM)]

    def follow(
        self,
        mm: Float32Array,
        lens: Float32Array,
        starts: Float64Array,
        least: float,
        kept: int = 0,
    ) -> Verdicts:
        """Where each start leads. But for the best `kept`, those below the logit `least` drop out.

        The judge doubts a very smooth or flat face, which the fit can then vouch for.
        """

        def hopeful(logits: Float32Array) -> Int64Array:
            return np.flatnonzero((logits >= least) | (np.argsort(np.argsort(-logits)) < kept))

        turns = np.tile(np.arange(4) * np.pi / 2, len(starts))
        said = self.verdicts(mm, lens, Windows.at(starts.repeat(4, 0)).rolled(turns))
        rows = 4 * np.arange(len(starts)) + said.logits.reshape(-1, 4).argmax(1)
        rows = rows[hopeful(said.logits[rows])]
        said = self.verdicts(mm, lens, _upright(said, rows))
        windows = _upright(said, hopeful(said.logits))
        plain, mirrored = (self.verdicts(mm, lens, windows.stretched((x, 1, 1))) for x in (1, -1))
        pairs: Any = zip(plain[1:], mirrored[1:], strict=True)
        return Verdicts(windows, *((a + b) / 2 for a, b in pairs))

    def verdicts(self, mm: Float32Array, lens: Float32Array, windows: Windows) -> Verdicts:
        pictures = windows.cut(mm, lens, *self.JUDGE[1:3])
        said = self.judge(pictures) if len(pictures) else np.empty((0, 11), np.float32)
        offset, forward, up = (windows.to_camera(said[:, at : at + 3]) for at in (1, 4, 7))
        noses = windows.centres + offset * self.JUDGE.offset_mm
        noses[:, 2] = np.maximum(noses[:, 2], RANGE_MM[0] / 2)
        return Verdicts(windows, said[:, 0], noses, forward, up, said[:, 10])

    def _with_the_fit(self, mm: Float32Array, lens: Float32Array, said: Verdicts) -> Verdicts:
        logits, noses = said.logits.copy(), said.noses.copy()
        heads = rotation_along(said.forward, said.up)
        for row in range(len(logits)):
            start = np.column_stack([heads[row], said.noses[row]])
            fit = pose.fit(mm[None], lens[None], start[None], self.template)
            merit = fit.support[0] - _PER_MM * (
                np.clip(fit.misfit_mm[0], *_MISFIT_MM) - _MISFIT_MM[0]
            )
            logits[row] += np.interp(merit, _MERITS, _OPINIONS)
            if merit < _MERITS[1]:  # the nose may be hidden, and the judge can only guess at it
                noses[row] = (noses[row] + fit.poses[0, :, 3]) / 2
        return said._replace(logits=logits, noses=noses)


def _upright(said: Verdicts, rows: Int64Array) -> Windows:
    return Windows.at(said.noses[rows], -said.up[rows])


def _apart(points: Float64Array, logits: Float32Array, least: float, gap_mm: float) -> list[int]:
    """The best rows, leaving out any that is close to a better one."""
    rows, kept = np.flatnonzero(logits >= least), list[int]()
    rows = rows[np.argsort(-logits[rows], kind="stable")]
    while len(rows) and len(kept) < _MAX_CANDIDATES:
        kept.append(rows[0])
        rows = rows[np.square(points[rows] - points[rows[0]]).sum(1) > gap_mm**2]
    return kept


def _face(said: Verdicts, row: int, lens: Float32Array) -> Face:
    nose, head = said.noses[row], rotation_along(said.forward[row], said.up[row])
    right, down, (x, y, z) = Windows.at(nose).axes.T @ head
    angles = np.degrees(np.arctan2([-x, -y, -right[1]], [-z, np.hypot(x, z), -down[1]]))
    u, v = nose[:2] / nose[2] * lens[:2] + lens[2:]
    score = (1 + np.tanh(said.logits[row] / 2)) / 2
    yaw, pitch, roll = angles.tolist()
    tip = float(u), float(v), float(nose[2])
    return Face(tip, yaw, pitch, roll, float(score), float(np.exp(said.log_size[row])), head)


@cache
def _load(folder: Path, process: int) -> Finder:
    """A session does not outlive a fork, so each process has its own."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1

    def network(look: Look) -> Network:
        with reporting("read", folder / look.file):
            graph = (folder / look.file).read_bytes()
        try:
            session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # its errors share no other base
            raise DepthgenError(f"{folder / look.file} is not an ONNX model: {error}") from error
        return lambda windows: session.run(None, {"windows": windows})[0]

    return Finder(network(Finder.SCAN), network(Finder.JUDGE), Template.load(folder))
