"""Changes that a training batch gets on its way to the network, in place."""

import torch
from torch import Tensor
from torch.nn import functional

from depthgen import ALIGNED_HEIGHT_MM
from recognition.config import Inputs
from recognition.models.recogniser import Batch, mirrored

_GROUPS = 8  # of a batch, each roughened in its own way
_MIN_PIXELS, _MIN_GAMMA = 14, 0.4
_FIELDS = {4: 1.0, 7: 0.6}  # smooth errors: the cells across the face, and their share of the bias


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


def add_bias(aligned: Tensor, bias_mm: float) -> None:
    """Real cameras err smoothly across a face, and by the slant at which they see each part."""
    facing = aligned[:, 2:3].clamp(max=1)
    errors = torch.randn_like(facing[..., :1, :1]) * 4 * facing * (1 - facing)
    for cells, share in _FIELDS.items():
        errors += share * smooth_noise(aligned, cells)
    aligned[:, :1] += bias_mm / ALIGNED_HEIGHT_MM * errors * aligned[:, 3:]
