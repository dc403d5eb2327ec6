"""Settings for simulating and preparing depth. They import no kernel, so they load quickly."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from depthgen._runtime.settings import Settings
from depthgen.errors import DepthgenError
from depthgen.sensing.sensors import (
    ANY,
    DEFAULT_SENSOR,
    MIX,
    MIXED,
    NONE,
    SENSOR_NAMES,
    Sensor,
    assorted,
    load_sensor,
)
from depthgen.sensing.template import Template
from depthgen.types import Location


@dataclass(frozen=True)
class Capture:
    sensor: Sensor | Location = DEFAULT_SENSOR  # a preset's name, a file, `mix`, `any` or `none`
    # Hair, a body, occluders, a wall, roll and error in the nose. By default, with any sensor.
    clutter: bool | None = None
    distance_mm: float | None = None  # by default, anywhere in the sensor's usual range
    # Keep the frames' own camera and pixels. Else the face is moved and the sensor's grid is used.
    in_place: bool = False

    def __post_init__(self) -> None:
        is_name = isinstance(self.sensor, str) and self.sensor.lower() in (
            NONE,
            MIX,
            ANY,
            *SENSOR_NAMES,
        )
        object.__setattr__(
            self, "sensor", str(self.sensor).lower() if is_name else load_sensor(self.sensor)
        )
        if self.clutter is None:
            object.__setattr__(self, "clutter", self.sensor != NONE and not self.in_place)
        if self.sensor == ANY and (self.in_place or self.distance_mm):
            raise DepthgenError("The sensor any chooses its own distances and pixels.")
        if self.distance_mm is None:
            return
        if self.sensor == NONE or self.in_place:
            raise DepthgenError("distance_mm needs a sensor, and a face that is not kept in place.")
        near = max(100, *(sensor.range_mm[0] for sensor in self.sensors))
        far = min(5000, *(sensor.range_mm[1] for sensor in self.sensors))
        if not near <= self.distance_mm <= far:
            raise DepthgenError(f"For this sensor, distance_mm must be from {near:g} to {far:g}.")

    @property
    def sensors(self) -> list[Sensor]:
        """Those that each frame's is chosen from."""
        if self.sensor == ANY:
            return assorted()
        names = () if self.sensor == NONE else MIXED if self.sensor == MIX else [self.sensor]
        return list(map(load_sensor, names))


class Preparation(Settings):
    """`metric` crops the face at its true size, and `aligned` unwraps it in the head's own frame.

    `led3d` stretches each image, as Led3D's authors did.
    """

    scaling: Literal["metric", "aligned", "led3d"] = "metric"
    size: int = Field(default=128, ge=16, le=512)
    # For the crop:
    radius_mm: float = Field(default=90.0, ge=30, le=200)
    denoise: bool = True  # a bilateral filter, and filling of small holes
    # For aligning. By default it is the one that comes with depthgen.
    template: Template | None = Field(default=None, repr=False, exclude_if=lambda one: one is None)

    @model_validator(mode="before")
    @classmethod
    def _with_a_template(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and fields.get("scaling") == "aligned":
            return fields | {"template": fields.get("template") or Template.load()}
        return fields

    @model_validator(mode="after")
    def _every_key_has_an_effect(self) -> Self:
        if self.template and self.scaling != "aligned":
            raise ValueError("a template has an effect only with the scaling aligned")
        if self.template and (self.radius_mm, self.denoise) != (90, True):
            raise ValueError("radius_mm and denoise have no effect with the scaling aligned")
        return self
