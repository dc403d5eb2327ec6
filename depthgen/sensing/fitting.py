"""Measures a sensor's noise, steps and holes in its frames. docs/sensors.md has the method."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from scipy import optimize

from depthgen._runtime.cores import in_threads
from depthgen.errors import DepthgenError
from depthgen.sensing import noise
from depthgen.sensing.measure import GRAIN, WHITE
from depthgen.sensing.sensors import Sensor
from depthgen.types import Float32Array, Float64Array

_MAX_SLOPE = 0.5  # about 27 degrees
_MAX_BEND_PER_MM = 1 / 25  # a cheek or a forehead, but not a lip
_BAND = 1.12  # from one band of distances to the next
_MIN_PIXELS = 60, 300  # in a band: one frame of a face has few
_PIXELS_PER_FRAME = 20_000
_CLIP = 3.5
# 1, z, z^2 and (z - 0.6)^2. A positive mix of them stays positive beyond what was measured.
_CURVES = np.array([(1, 0, 0), (0, 1, 0), (0, 0, 1), (0.36, -1.2, 1)]).T
_OFFSETS = np.arange(-12, 13)
_BELL = np.exp(-(_OFFSETS**2) / 8) / np.exp(-(_OFFSETS**2) / 8).sum()  # a sigma of 2 pixels
_BENT = _BELL * (_OFFSETS**2 - 4) / 16  # its second derivative
_NARROW = _BELL[4:-4] / _BELL[4:-4].sum()
_WINDOW = 9  # real noise is alike over a few pixels, and a smaller window takes it for shape


@dataclass(frozen=True)
class Band:
    """What was measured at about one distance."""

    distance_mm: float
    sigma_mm: float
    step_mm: float
    pixels: int


@cache
def _residual_filter() -> Float64Array:
    """A pixel, less the quadric that best fits the window around it."""
    y, x = np.mgrid[:_WINDOW, :_WINDOW].reshape(2, -1) - _WINDOW // 2
    terms = np.column_stack([x**0, x, y, x * x, x * y, y * y])
    return (np.eye(len(x)) - terms @ np.linalg.pinv(terms))[len(x) // 2].reshape(_WINDOW, -1)


def _filtered(image: Any, along: Float64Array, down: Float64Array) -> Any:
    return cv2.sepFilter2D(image, -1, along, down, borderType=cv2.BORDER_REFLECT)


def _residuals(image: Float32Array) -> Float32Array:
    return cv2.filter2D(image, -1, _residual_filter(), borderType=cv2.BORDER_REFLECT)


def _smooth_pixels(mm: Float32Array, focal_px: float) -> tuple[Float64Array, int, int]:
    """(N, 2) reading and residual where the surface is smooth and faces the camera.

    Also how many pixels lie amid such a surface, and how many of those have no reading.
    """
    is_read = mm > 0
    weight = _filtered(is_read.astype(np.float32), _NARROW, _NARROW)
    surface = _filtered(mm, _NARROW, _NARROW) / np.maximum(weight, 1e-6)
    pitch_mm, relief = np.maximum(surface, 1) / focal_px, surface - np.median(surface[::4, ::4])
    slope = cv2.dilate(cv2.magnitude(*np.gradient(surface)) / pitch_mm, np.ones((_WINDOW - 2,) * 2))
    bend = np.abs(_filtered(relief, _BENT, _BELL) + _filtered(relief, _BELL, _BENT))
    is_flat = (slope < _MAX_SLOPE) & (bend < _MAX_BEND_PER_MM * pitch_mm**2)
    ring = np.zeros((7, 7), np.uint8)
    ring[::3, ::3], ring[3, 3] = 1, 0
    is_amid = is_flat & (cv2.erode(is_read.view(np.uint8), ring, borderValue=0) > 0)
    filled = cv2.blur(is_read.astype(np.float32), (_WINDOW,) * 2, borderType=cv2.BORDER_CONSTANT)
    is_used = is_flat & is_read & (filled > 0.9)
    residuals = _residuals(np.where(is_read, mm, surface))
    found = np.column_stack([mm[is_used], residuals[is_used]])
    few = found[:: len(found) // _PIXELS_PER_FRAME + 1].astype(np.float64)
    return few, int(is_amid.sum()), int((is_amid & ~is_read).sum())


def _band(readings: Float64Array, residuals: Float64Array, gain: float) -> Band:
    levels, counts = np.unique(readings, return_counts=True)
    last = len(levels) - 1
    below, above = (np.clip(np.arange(last + 1) + n, 0, last) for n in (-2, 2))
    gaps = (levels[above] - levels[below]) / np.maximum(above - below, 1)
    step = float(np.median(gaps.repeat(counts)))
    spread = residuals.std()
    for _ in range(8):  # what is left of edges is far out
        spread = np.sqrt(np.square(residuals[np.abs(residuals) <= _CLIP * spread + step]).mean())
    # Steps add white noise, and the filter passes more of that than of the sensor's grain.
    from_steps, white_gain = step**2 / 12, np.square(_residual_filter()).sum()
    variance = max(spread**2 - from_steps * white_gain, 0) / gain**2 + from_steps
    return Band(float(readings.mean()), float(np.sqrt(variance)), step, len(readings))


def fit(frames: Iterable[Float32Array], like: Sensor) -> tuple[dict[str, Any], list[Band]]:
    """The keys of a sensor that were measured, and the bands that they were fitted to."""
    each = in_threads(lambda mm: _smooth_pixels(mm, like.focal_px), frames)
    found, amid, missing = zip(*each, strict=True)
    readings, residuals = np.concatenate(found).T
    fields = noise.fields()
    simulated = (WHITE * fields.white + GRAIN * fields.grain)[:, : noise.PERIOD]
    gain = float(_residuals(simulated).std())
    numbers = (np.log(readings) / np.log(_BAND)).astype(int)
    bands = [
        _band(readings[own], residuals[own], gain)
        for own in (numbers == number for number in np.unique(numbers))
        if own.sum() >= np.clip(len(readings) // 10, *_MIN_PIXELS)
    ]
    if not bands or not 50 <= np.median(readings) <= 20_000:
        raise DepthgenError(
            "The frames show too little smooth surface that faces the camera, from 50 mm to 20 m"
            " away. Check --depth-unit-mm and --focal-px, or add frames of faces or a wall."
        )
    mm, sigma, step, pixels = np.array([list(vars(band).values()) for band in bands]).T
    z, trust = mm / 1000, np.sqrt(np.minimum(pixels, _PIXELS_PER_FRAME))
    if z[-1] > 1.5 * z[0] and len(z) > 2:
        scale = trust / np.maximum(sigma, 1e-3)
        axial = (
            _CURVES
            @ optimize.nnls(np.vander(z, 3, True) @ _CURVES * scale[:, None], sigma * scale)[0]
        )
    else:  # too short a stretch to tell a curve
        usual = np.maximum([like.sigma_mm(one) for one in mm], 1e-6)
        axial = np.multiply(like.axial_mm, np.average(sigma / usual, weights=trust**2))
    hundredths = np.rint(np.unique(readings) * 100).astype(np.int64)
    finest = max(int(np.gcd.reduce(np.diff(hundredths))), 1) / 100
    is_coarse = (step > 1.2 * finest) & (pixels * step > 20 * mm * (_BAND - 1))  # and well filled
    grows = pixels[is_coarse].sum() > 0.1 * pixels.sum()
    measured = {
        "axial_mm": tuple(axial.round(5).tolist()),
        "step_mm": finest,
        "step_at_1m_mm": round(float(np.median((step / z**2)[is_coarse])), 3) if grows else 0,
        "holes": round(sum(missing) / max(sum(amid), 1), 5),
        "range_mm": (
            min(like.range_mm[0], max(int(readings.min()), 10)),
            max(like.range_mm[1], min(int(readings.max()) + 1, 100_000)),
        ),
    }
    return measured, bands
