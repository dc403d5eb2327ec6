"""Decodes many samples at once, straight into `Frames`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from depthgen.arrays import Int64Array
from depthgen.codec import jpeg, png
from depthgen.dataset.facts import parse_facts
from depthgen.dataset.sample import DEPTH, FACTS, RGB, to_mm
from depthgen.depth.frames import Colour, Depth, Frames
from depthgen.errors import DepthgenError


def decode_frames(
    samples: Sequence[Mapping[str, memoryview]], size: int, with_colour: bool
) -> tuple[Frames, Int64Array]:
    """The frames, and their (N, 3) identities, expressions and views."""
    facts: list[Any] = [parse_facts(sample[FACTS]) for sample in samples]
    steps = np.empty((len(samples), size, size), np.uint16)
    for sample, image in zip(samples, steps, strict=True):
        png.decode(sample[DEPTH], image)
    lens, nose, pose = (
        np.array([one[name] for one in facts], np.float32)
        for name in ("intrinsics", "nose", "world_to_camera")
    )
    colour = None
    if with_colour:
        if RGB not in samples[0]:
            raise DepthgenError("This dataset has no colour. Render one with --outputs depth,rgb.")
        rgb = np.empty((*steps.shape, 3), np.uint8)
        for sample, picture in zip(samples, rgb, strict=True):
            jpeg.decode(sample[RGB], picture)
        colour = Colour(rgb, np.array([one["landmarks"] for one in facts], np.float32))
    numbers = np.array([(one["identity"], one["expression"], one["view"]) for one in facts])
    return Frames(Depth(to_mm(steps), lens, nose, pose[..., :3]), colour), numbers
