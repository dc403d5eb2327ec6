"""The mean face that real ones are aligned to, and the ways in which they differ from it.

Its frame is a face model's: millimetres from the nose tip, +y up, looking along +z. The surface is
a radius for each place on a cylinder whose axis stands upright behind the nose.
"""

import base64
import os
from functools import lru_cache
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from depthgen._runtime.files import reporting
from depthgen._runtime.settings import Settings, explain
from depthgen.errors import DepthgenError
from depthgen.types import Float32Array, Float64Array, Location

AXIS_BEHIND_MM, HALF_HEIGHT_MM = 95.0, 78.0
MAX_SINE = 0.95  # of the angle round the axis. Columns are even in it, as in a frontal picture
GRID, POINTS, MODES = 64, 512, 18
# The rows of `points`: a place, a normal, two variances of height along it, and the modes.
PLACE, NORMAL, VARIANCE, UNEXPLAINED, FIRST_MODE = 0, 3, 6, 7, 8
_SHAPES = (GRID, GRID), (FIRST_MODE + MODES, POINTS)


def finder_folder() -> Path:
    return Path(os.environ.get("DEPTHGEN_FINDER") or Path(__file__).with_name("finder"))


class TemplateArrays(NamedTuple):
    radii: Float32Array  # (GRID, GRID) mm from the axis; the first row is the highest
    points: Float32Array  # (FIRST_MODE + MODES, POINTS); each mode is one standard deviation


class Template(Settings):
    """It is text, so that it travels in a checkpoint or an ONNX file with the other settings."""

    radii: str = Field(repr=False, max_length=100_000, description="float16, in base64")
    points: str = Field(repr=False, max_length=100_000, description="The same")
    FILE: ClassVar[str] = "template.json"  # in a finder's folder

    @staticmethod
    def load(folder: Location | None = None) -> "Template":
        """By default, the one that goes with the finder in use."""
        return _read(Path(folder or finder_folder(), Template.FILE))

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        radii, points = _decoded(self.radii, self.points)
        if not (np.isfinite(radii).all() and np.isfinite(points).all()):
            raise ValueError("holds values that are not numbers")
        return self

    @classmethod
    def of(cls, radii: Float64Array, points: Float64Array) -> Self:
        first, second = (base64.b64encode(x.astype("<f2").tobytes()) for x in (radii, points))
        return cls(radii=first.decode(), points=second.decode())

    @property
    def arrays(self) -> TemplateArrays:
        return _decoded(self.radii, self.points)


@lru_cache(4)
def _read(path: Path) -> Template:
    with reporting("read", path):
        try:
            return Template.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise DepthgenError(f"{path} is not a template: {explain(error)}.") from None


@lru_cache(4)
def _decoded(*texts: str) -> TemplateArrays:
    return TemplateArrays(
        *(
            np.frombuffer(base64.b64decode(text), "<f2").reshape(shape).astype(np.float32)
            for text, shape in zip(texts, _SHAPES, strict=True)
        )
    )
