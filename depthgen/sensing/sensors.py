"""A depth camera, as a small TOML file. The presets are such files; docs/sensors.md cites each."""

import os
import textwrap
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from depthgen._runtime.files import Output
from depthgen._runtime.settings import Settings, read_toml
from depthgen.errors import DepthgenError
from depthgen.types import Location

MAX_SIDE = 4000  # of any depth image, since the kernels count pixels in float32
NONE, MIX, ANY, DEFAULT_SENSOR = "none", "mix", "any", "kinect-v2"
MIXED = ("kinect-v1", "kinect-v2", "realsense-d435")
_PRESETS = Path(__file__).with_name("presets")
SENSOR_NAMES = tuple(sorted(path.stem for path in _PRESETS.glob("*.toml")))

_Side = Annotated[int, Field(ge=8, le=MAX_SIDE)]
_Focal = Annotated[float, Field(ge=10, le=20_000)]
_Distance = Annotated[float, Field(ge=10, le=100_000)]
_Term = Annotated[float, Field(ge=-1000, le=1000)]
_Rounds = Annotated[float, Field(ge=0, le=8)]
Intrinsics = tuple[
    _Focal,
    _Focal,
    Annotated[float, Field(ge=-1e4, le=1e4)],
    Annotated[float, Field(ge=-1e4, le=1e4)],
]


class Sensor(Settings):
    """Below, z is the depth in metres and t the angle between a surface's normal and the ray."""

    size: tuple[_Side, _Side] = Field(description="Width and height")
    intrinsics: Intrinsics = Field(description="fx, fy, cx and cy, in pixels")
    unit_mm: float = Field(
        default=1.0, gt=0, le=1000, description="What a value of 1 in its own files means"
    )
    step_mm: float = Field(
        default=1.0, ge=0.01, le=100, description="The finest step between readings"
    )
    step_at_1m_mm: float = Field(
        default=0.0,
        ge=0,
        le=100,
        description="If it measures disparity: its step is this times z^2",
    )
    range_mm: tuple[_Distance, _Distance] = Field(
        default=(100, 6500), description="Outside this it gives no reading"
    )
    usual_mm: tuple[_Distance, _Distance] = Field(
        default=(500, 1000), description="How far from it people sit"
    )
    axial_mm: tuple[_Term, _Term, _Term] = Field(
        description="a, b, c: head-on, the noise's sigma is a + b z + c z^2"
    )
    slant_mm: tuple[_Term, _Term, _Term] = Field(
        default=(0, 0, 0),
        description="Adds (a + b z + c z^2) / sqrt(z) * t^2 / (pi/2 - t)^2 to that",
    )
    lateral_mm: float = Field(
        default=0.0, ge=0, le=100, description="How far an edge wanders, as a sigma"
    )
    lateral_px: float = Field(
        default=0.0, ge=0, le=10, description="The same in pixels; the two add up"
    )
    blur: tuple[_Rounds, _Rounds] = Field(
        default=(0, 1), description="Rounds of a 3 x 3 binomial filter, at least and at most"
    )
    flying: float = Field(
        default=0.0,
        ge=0,
        le=1,
        description="The share of an edge's pixels that land between its two sides",
    )
    holes: float = Field(
        default=0.0, ge=0, le=0.9, description="The share of pixels that drop out at random"
    )

    @model_validator(mode="before")
    @classmethod
    def _with_a_usual_distance(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and "range_mm" in fields and "usual_mm" not in fields:
            with suppress(TypeError, ValueError):  # the field's own check will name it
                near, far = fields["range_mm"]
                low = min(max(500, near + 50), max(far / 2, near))
                return {"usual_mm": (low, min(2 * low, (low + far) / 2))} | fields
        return fields

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        (near, far), (low, high) = self.range_mm, self.usual_mm
        if near >= far or far < 100:
            raise ValueError("range_mm should be the nearest and then the farthest reading, in mm")
        if not max(near, 100) <= low <= high <= min(far, 5000):
            raise ValueError("usual_mm should rise, and lie within range_mm and 100 to 5000 mm")
        if self.blur[0] > self.blur[1]:
            raise ValueError("blur should be the least and then the most")
        if not all(0 <= c <= side for c, side in zip(self.intrinsics[2:], self.size, strict=True)):
            raise ValueError("the cx and cy of intrinsics should lie within size")
        for key in "axial_mm", "slant_mm":
            (a, b, c), places = (
                getattr(self, key),
                (near + (far - near) * n / 50 for n in range(51)),
            )
            if any(a + b * mm / 1e3 + c * mm * mm / 1e6 < 0 for mm in places):
                raise ValueError(f"{key} gives a negative sigma within range_mm")
        return self

    @property
    def focal_px(self) -> float:
        return self.intrinsics[0]

    def sigma_mm(self, distance_mm: float) -> float:
        """The noise on a surface that faces the camera."""
        z = distance_mm / 1000
        return self.axial_mm[0] + self.axial_mm[1] * z + self.axial_mm[2] * z * z

    def to_toml(self, heading: str) -> bytes:
        lines = [f"# {line}" for line in textwrap.wrap(f"{heading} {Sensor.__doc__}", 96)]
        for key, value in self:
            text = (
                f"[{', '.join(f'{x:.6g}' for x in value)}]"
                if isinstance(value, tuple)
                else f"{value:.6g}"
            )
            lines += ["", f"# {Sensor.model_fields[key].description}", f"{key} = {text}"]
        return "\n".join([*lines, ""]).encode()


def load_sensor(source: Sensor | Location) -> Sensor:
    """A preset by its name, or a sensor file."""
    if isinstance(source, Sensor):
        return source
    name = os.fspath(source)
    if name.lower() in SENSOR_NAMES:
        return _preset(name.lower())
    if not os.path.isfile(os.path.expanduser(name)):
        raise DepthgenError(
            f"The sensor {name!r} is no file, and not one of {', '.join(SENSOR_NAMES)}."
        )
    fields = read_toml(name, Sensor.model_fields)
    try:
        return Sensor.checked(**fields)
    except DepthgenError as error:
        raise DepthgenError(f"{name}: {error}") from None


@cache
def _preset(name: str) -> Sensor:
    return load_sensor(_PRESETS / f"{name}.toml")


# What `any` draws from: how many of each preset, from the nearest distance to the farthest.
_ASSORTED = {
    "kinect-v2": (20, 550, 1500),
    "azure-kinect": (5, 550, 1800),
    "kinect-v1": (9, 500, 1500),
    "realsense-d435": (9, 300, 1100),
    "realsense-d405": (3, 220, 450),
    "iphone-truedepth": (7, 250, 600),
}
_SCANNERS = 7
_FINEST_PIXEL_MM = 1.7  # that of a rendered portrait


@cache
def assorted() -> list[Sensor]:
    """Every preset, at several distances each, and scanners with next to no noise.

    Pixels that are finer than a portrait's are binned, which aligning does to them anyway.
    """
    scanner = Sensor(
        size=(640, 480), intrinsics=(2000, 2000, 0, 0), step_mm=0.1, axial_mm=(0.1, 0, 0)
    )
    made = [(scanner, 600.0 + 200 * n) for n in range(_SCANNERS)]
    for name, (count, near, far) in _ASSORTED.items():
        made += [
            (_preset(name), near * (far / near) ** ((n / (count - 1)) ** 1.3)) for n in range(count)
        ]

    def binned(sensor: Sensor, mm: float) -> Sensor:
        by = max(_FINEST_PIXEL_MM * sensor.focal_px / mm, 1)
        changes = {
            "intrinsics": tuple(x / by for x in sensor.intrinsics),
            "axial_mm": tuple(x / by**0.5 for x in sensor.axial_mm),
            "blur": tuple(x / by**2 for x in sensor.blur),
            "lateral_px": sensor.lateral_px / by,
            "step_at_1m_mm": sensor.step_at_1m_mm / by**0.5,
            "range_mm": (50, 6500),
            "usual_mm": (0.95 * mm, 1.05 * mm),
        }
        return sensor.model_copy(update=changes)

    return [binned(*one) for one in made]


def write_sensor(source: Sensor | Location, out: Location) -> Path:
    """Write a sensor with every key explained, to start one's own from."""
    output = Output(out, (".toml",), [source])
    is_preset = isinstance(source, str) and source.lower() in SENSOR_NAMES
    heading = f"The preset {str(source).lower()}." if is_preset else "A depth camera."
    return output.write(load_sensor(source).to_toml(heading))


DEFAULT_FOCAL_PX = load_sensor(DEFAULT_SENSOR).focal_px
