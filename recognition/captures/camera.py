"""Which camera a depth frame is from. Nothing is assumed but for a whole Kinect v2 frame."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import depthgen
from depthgen import DepthgenError, Sensor
from recognition.config import DataConfig

Lens = tuple[float, float, float, float]  # fx, fy, cx, cy
Size = tuple[int, int]  # width and height

ANY_CROP = (0, 0)
_HOW = (
    "give --sensor with a preset or a file, or --focal-px and --depth-unit-mm, or in an index the"
    " columns focal_px and depth_unit_mm"
)
_CROP_WIDTH = 0.75  # in focal lengths: no depth camera sees this little
_SMALLEST_MODE = 0.45  # of a sensor's size. A smaller frame is a crop


class Known(NamedTuple):
    """A camera that some frames were read with."""

    size: Size  # or ANY_CROP
    lens: Lens
    unit_mm: float

    def lens_for(self, size: Size) -> Lens | None:
        fx, fy, cx, cy = self.lens
        if self.size == ANY_CROP:
            return _centred(fx, fy, size) if max(size) < _CROP_WIDTH * fx else None
        return {self.size[::-1]: (fy, fx, cy, cx), self.size: self.lens}.get(size)


def _centred(fx: float, fy: float, size: Size) -> Lens:
    return fx, fy, (size[0] - 1) / 2, (size[1] - 1) / 2


@dataclass(frozen=True)
class StatedCamera:
    """What options and an index's row say. Failing both, the gallery's cameras decide."""

    sensor: Sensor | None = None
    fx: float | None = None
    fy: float | None = None
    cx: float | None = None
    cy: float | None = None
    unit_mm: float | None = None
    gallery: frozenset[Known] = frozenset()

    @classmethod
    def of(cls, config: DataConfig, gallery: frozenset[Known] = frozenset()) -> Self:
        sensor = config.stated.get("sensor")
        is_camera = isinstance(sensor, Sensor) or sensor in depthgen.SENSOR_NAMES
        loaded = depthgen.load_sensor(config.sensor) if is_camera else None
        return cls(loaded, config.focal_px, unit_mm=config.depth_unit_mm, gallery=gallery)

    @property
    def _inherited(self) -> frozenset[Known]:
        return frozenset() if self.sensor or self.fx or self.fy else self.gallery

    @property
    def unit(self) -> float:
        if self.unit_mm or self.sensor:
            return self.unit_mm or (self.sensor.unit_mm if self.sensor else 1)
        if len(units := {one.unit_mm for one in self._inherited}) > 1:
            raise DepthgenError(f"the gallery's cameras have different units, so {_HOW}")
        return min(units, default=1.0)

    @property
    def size(self) -> Size | None:
        """Of a file with no header."""
        sizes = {one.size for one in self._inherited} - {ANY_CROP}
        return self.sensor.size if self.sensor else sizes.pop() if len(sizes) == 1 else None

    def lens(self, size: Size) -> Lens:
        if focal := self.fx or self.fy:
            fx, fy, cx, cy = _centred(focal, self.fy or focal, size)
        else:
            fx, fy, cx, cy = self._by_size(size)
        return fx, fy, cx if self.cx is None else self.cx, cy if self.cy is None else self.cy

    def known(self, size: Size) -> Known:
        lens = self.lens(size)
        if max(size) < _CROP_WIDTH * lens[0]:
            return Known(ANY_CROP, (*lens[:2], 0, 0), self.unit)
        return Known(size, lens, self.unit)

    def _by_size(self, size: Size) -> Lens:
        shown = f"{size[0]} x {size[1]}"
        if self.sensor:
            return _sensors_lens(self.sensor, size)
        kinect = depthgen.load_sensor(depthgen.DEFAULT_SENSOR)
        cameras = self.gallery or {Known(kinect.size, kinect.intrinsics, 1)}
        lenses = {lens for one in cameras if (lens := one.lens_for(size))}
        if len(lenses) == 1:
            return lenses.pop()
        if self.gallery:
            count = "several" if lenses else "none"
            raise DepthgenError(f"its size, {shown}, fits {count} of the gallery's cameras; {_HOW}")
        raise DepthgenError(
            f"its camera is not known, and {shown} is no whole Kinect v2 frame; {_HOW}"
        )


def _sensors_lens(sensor: Sensor, size: Size) -> Lens:
    """The frame may be on its side, from another of the sensor's modes, or a crop."""
    fx, fy, cx, cy = sensor.intrinsics
    for own, lens in (sensor.size, (fx, fy, cx, cy)), (sensor.size[::-1], (fy, fx, cy, cx)):
        across, down = size[0] / own[0], size[1] / own[1]
        if abs(across / down - 1) < 0.01 and across >= _SMALLEST_MODE:
            u, v = (lens[2] + 0.5) * across - 0.5, (lens[3] + 0.5) * down - 0.5
            return lens[0] * across, lens[1] * across, u, v
    if max(size) > max(sensor.size) or min(size) > min(sensor.size):
        raise DepthgenError(
            f"it is {size[0]} x {size[1]}, and the sensor's frames are {sensor.size[0]} x"
            f" {sensor.size[1]}; give its own focal length with --focal-px"
        )
    return _centred(fx, fy, size)
