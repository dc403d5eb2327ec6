"""Changes that a training batch gets on its way to the network, in place."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from depthgen import ALIGNED_HEIGHT_MM, Template
from recognition.config import Inputs
from recognition.models.recogniser import Batch, mirrored

_GROUPS = 8  # of a batch, each roughened in its own way
_MIN_PIXELS, _MIN_GAMMA = 14, 0.4
_HOLLOW_CELLS, _HOLLOW_MM = 17, 5.0
_CHEEKS_MM, _LOST_MM = 2.0, 20.0


def mirror_half(batch: Batch, inputs: Inputs) -> None:
    half = len(next(iter(batch.values()))) // 2
    for name, flipped in mirrored({name: x[:half] for name, x in batch.items()}, inputs).items():
        batch[name][:half] = flipped


def roughen(photos: Tensor) -> None:
    """Shrink half of the crops and darken a quarter, as in any large collection of photographs."""
    size = photos.shape[2]
    for group, draw in enumerate(torch.rand(_GROUPS).tolist()[: len(photos)]):
        some = photos[group::_GROUPS]
        if group < _GROUPS // 2:
            pixels = round(_MIN_PIXELS * (size / _MIN_PIXELS) ** draw)
            small = functional.interpolate(some, pixels, mode="bilinear", antialias=True)
            some[:] = functional.interpolate(small, size, mode="bilinear")
        elif group < 3 * _GROUPS // 4:
            some[:] = 2 * ((some + 1) / 2).clamp(0, 1) ** (_MIN_GAMMA**-draw) - 1


def smooth_noise(like: Tensor, cells: int) -> Tensor:
    """(N, 1, S, S) noise with about this many bumps across it."""
    coarse = torch.randn(len(like), 1, cells, cells, device=like.device)
    return functional.interpolate(coarse, like.shape[2:], mode="bilinear", align_corners=True)


@lru_cache(1)
def _hollows(template: Template, size: int, device: torch.device) -> Tensor:
    """How far each place of the mean face lies below its surroundings."""
    radii = torch.tensor(template.arrays.radii)[None, None]
    around = functional.pad(radii, [_HOLLOW_CELLS // 2] * 4, "replicate")
    below = functional.avg_pool2d(around, _HOLLOW_CELLS, 1) - radii
    return functional.interpolate(below / _HOLLOW_MM, size, mode="bilinear").to(device)


def add_bias(aligned: Tensor, template: Template, bias_mm: float) -> None:
    """A real camera errs in the same way on every face: by the slant, in hollows, and smoothly."""
    facing = aligned[:, 2:3].clamp(max=1)
    by_slant, in_hollows = torch.randn(2, len(aligned), 1, 1, 1, device=aligned.device)
    errors = by_slant * 4 * facing * (1 - facing) + smooth_noise(aligned, 5) / 2
    errors += in_hollows * _hollows(template, aligned.shape[2], aligned.device)
    aligned[:, :1] += bias_mm / ALIGNED_HEIGHT_MM * errors * aligned[:, 3:]


def open_mouths(aligned: Tensor, share: float) -> None:
    """People open their mouths wider than face models do, and their cheeks move with it."""
    rows = torch.randperm(len(aligned))[: round(share * len(aligned))].to(aligned.device)
    if not len(some := aligned[rows]):
        return
    x = torch.linspace(-1, 1, some.shape[2], device=some.device)
    y = x[:, None]  # which runs down, from the nose tip at 0
    wide, tall, top, aside, deep = torch.rand(5, len(some), 1, 1, 1, device=some.device)
    half_width, half_height = 0.25 + 0.5 * wide, 0.12 + 0.22 * tall
    across, down = (x - 0.1 * aside + 0.05) / half_width, (y - 0.36 - 0.1 * top) / half_height - 1
    inside = (1.3 - (across**2 + down**2) * (1 + 0.2 * smooth_noise(some, 7))).clamp(0, 1)
    moving = ((y + 0.25) / 0.7).clamp(0, 1.6) ** 2 * (3 * x.abs() + 2 * y).clamp(0.15, 1)
    change = _CHEEKS_MM * moving * (smooth_noise(some, 4) + 0.6 * smooth_noise(some, 7))
    some[:, :1] += (change - inside * (10 + 40 * deep)) / ALIGNED_HEIGHT_MM * some[:, 3:]
    aligned[rows] = some * (some[:, :1] * ALIGNED_HEIGHT_MM > -_LOST_MM)
