"""Where the classes of the ArcFace head start.

From random centres, a network spends most of a short run learning which faces are alike. Centres
that already say so make every sample useful from the first step.
"""

import time
from collections.abc import Iterator
from itertools import chain, zip_longest

import numpy as np
import torch
from torch import Tensor

from depthgen import Frames
from depthgen.types import Int64Array
from recognition.collection import Collection
from recognition.config import Inputs
from recognition.models.recogniser import Recogniser, mirrored, prepare_batch, stack
from recognition.rendered import Rendered
from recognition.training.run import announce

_PORTRAIT_SIZE = 32
# For crops and for aligned faces: how many components, and how far their sizes are evened out.
_COMPONENTS, _WHITENING = (64, 110), (0.6, 0.85)
_FITTED_ON = 8192
_SAY_EVERY_S = 5


def with_portraits(data: Collection) -> list[Rendered]:
    """The datasets that show everyone from one and the same view."""
    rendered = (one for one in data.members if isinstance(one, Rendered))
    return [
        one
        for one in rendered
        if one.dataset.recipe.scene != "room" and not one.dataset.recipe.is_random
    ]


def from_portraits(
    data: Collection, inputs: Inputs, dimensions: int, whitening: float | None
) -> Tensor:
    """(people, dimensions): principal components of each person's clean, frontal image."""
    depth = inputs.depth and inputs.depth.model_copy(update={"size": _PORTRAIT_SIZE})
    small, ids = Inputs(depth=depth, rgb=inputs.rgb and _PORTRAIT_SIZE), len(data.classes)

    def of(one: Rendered) -> Iterator[tuple[Frames, Int64Array]]:
        shift = one.classes.start - one.dataset.recipe.first_id - data.classes.start
        return ((few, people + shift) for few, people in one.dataset.portraits(bool(inputs.rgb)))

    # The datasets take turns, so that the components are fitted to them all.
    pictures = filter(None, chain.from_iterable(zip_longest(*map(of, with_portraits(data)))))

    def portraits() -> Iterator[tuple[Int64Array, Tensor]]:
        done, said_at = 0, time.monotonic()
        for frames, people in pictures:
            batch = prepare_batch(frames, small)
            channels = 1 if small.is_aligned else None  # the others say little more than the height
            flipped = mirrored(batch, small)
            pixels = [(batch[name] + flipped[name])[:, :channels].flatten(1) for name in batch]
            done += len(people)
            if time.monotonic() > said_at + _SAY_EVERY_S:
                announce("Placed the classes of %s of %s people.", f"{done:,}", f"{ids:,}")
                said_at = time.monotonic()
            yield people, torch.cat(pixels, 1)

    rest, first = portraits(), []
    for part in rest:
        first.append(part)
        if sum(len(people) for people, _ in first) >= _FITTED_ON:
            break
    table = torch.cat([pixels for _, pixels in first])[:_FITTED_ON]
    mean, count = table.mean(0), min(_COMPONENTS[inputs.is_aligned], len(table) - 1)
    _, sizes, axes = torch.svd_lowrank(table - mean, min(count + 10, len(table)), 4)
    whitening = _WHITENING[inputs.is_aligned] if whitening is None else whitening
    spread = torch.linalg.qr(torch.randn(dimensions, count)).Q.T
    projection = axes[:, :count] * sizes[:count].clamp_min(1e-6) ** -whitening @ spread
    centres = torch.zeros(ids, dimensions)
    for people, pixels in chain(first, rest):
        centres[people] = (pixels - mean) @ projection
    unplaced = centres.norm(dim=1) == 0  # people who have no portrait
    centres[unplaced] = torch.randn(int(unplaced.sum()), dimensions)
    return centres


def from_network(network: Recogniser, data: Collection) -> dict[str, Tensor]:
    """For each branch, what the network already makes of each person's first neutral image."""
    labels = data.labels
    rows = np.flatnonzero(labels.is_training)
    rows = rows[np.argsort(~labels.is_neutral[rows], kind="stable")]
    rows = rows[np.unique(labels.person[rows], return_index=True)[1]]
    parts = data.read(rows, network.architecture.inputs)
    by_person = ((labels.person[few], frames) for few, frames in parts)
    return stack(network.eval().extract(by_person, fast=True))
