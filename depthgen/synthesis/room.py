"""What a room holds: walls, furniture, and a person, a photograph or neither."""

import numpy as np

from depthgen.geometry.cameras import orbit, rotate
from depthgen.portable import Streams
from depthgen.sensing import clutter, props
from depthgen.sensing.frames import Depth
from depthgen.synthesis.views import FACE, NOBODY, PHOTOGRAPH
from depthgen.types import Int64Array

PROPS = props.PERSON | props.DECOYS | props.PHOTOGRAPHS | props.FURNITURE
_TURN_DEG = (50, 18, 6)  # of the room against the camera, each way
# The back wall, the two sides, the floor and the ceiling: outward normals, with z towards the
# camera, and how far each may lie beyond the nose and the camera.
_NORMALS = np.array([(0, 0, -1), (1, 0, 0), (-1, 0, 0), (0, -1, 0), (0, 1, 0)], float)
_BEYOND_MM = np.array([(400, 2800), (450, 2500), (450, 2500), (1000, 1700), (500, 1300)])


def furnish(depth: Depth, contents: Int64Array, streams: Streams) -> clutter.Scene:
    """Everything but the heads. Where there is none, its place and pose serve for the decoys."""
    is_flat = streams.child("curl").uniform(1)[:, 0] < 0.5
    when = dict.fromkeys(props.PERSON, contents == FACE)
    when |= dict.fromkeys(props.DECOYS, contents == NOBODY)
    when |= dict.fromkeys(props.PHOTOGRAPHS, contents == PHOTOGRAPH)
    when["flat photograph"] = when["flat photograph"] & is_flat
    when["curled photograph"] = when["curled photograph"] & ~is_flat
    allowed = np.column_stack([when.get(name, np.ones(len(contents), bool)) for name in PROPS])

    draws = streams.child("walls").uniform(3 + len(_NORMALS))
    turned = orbit(np.zeros(3), (2 * draws[:, :3] - 1) * _TURN_DEG, np.array(0.0))
    normals = rotate(turned[:, None], _NORMALS)
    x, y, z = np.moveaxis(normals * depth.tips_mm[:, None], -1, 0)
    least, most = _BEYOND_MM.T
    distances = np.maximum(x + y + z, 0) + least + (most - least) * draws[:, 3:]
    solids = clutter.place(depth, streams, list(PROPS.values()), allowed)
    return clutter.Scene(solids, normals / distances[..., None])
