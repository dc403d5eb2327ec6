"""What real captures hold and morphable models lack, as simple solids around the nose tip.

Millimetres, x to the subject's left, y up, z forward. A shift is a mean and the most that it varies
each way.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

Triple = tuple[float, float, float]
Span = tuple[Triple, Triple]
_STILL = (0, 0, 0)
ELLIPSOID, BOX, SHEET = range(3)  # a sheet curls about its y axis, by its z radius at each side


class Prop(NamedTuple):
    chance: float
    parts: Sequence[tuple[Triple, Triple]]  # each ellipsoid's centre and radii
    shift: Span
    stretch: Triple = _STILL  # the most that it grows or shrinks along each axis, as a share
    turn_deg: float = 0  # about z, each way
    roughness_mm: float = 0
    dropout: float = 0  # the share of it that returns no light
    part: str = "body"  # in the part map
    shape: int = ELLIPSOID
    on_head: bool = True  # else it stays nearer to facing the camera, as a body does


def _mirrored(*parts: tuple[Triple, Triple]) -> list[tuple[Triple, Triple]]:
    return [((side * x, y, z), radii) for (x, y, z), radii in parts for side in (1, -1)]


_HAIR = (1.0, 0.06, "hair")
_RIMS = _mirrored(
    ((34, 15, 0), (30, 2.5, 2.5)),
    ((34, -17, -1), (26, 2, 2)),
    ((9, 1, 1), (2, 17, 2)),
    ((61, 1, -4), (2.5, 18, 3)),
    ((72, 11, -55), (2.5, 3, 55)),
)
_FINGERS = [((x, 62 - abs(x) / 2, 0), (9.5, 48, 9)) for x in (-30, -10, 10, 30)]

PROPS = {
    "neck": Prop(
        1, [(_STILL, (52, 110, 52))], ((0, -120, -125), (0, 8, 8)), (0.12, 0, 0.12), part="neck"
    ),
    "shoulders": Prop(
        1,
        [(_STILL, (230, 130, 100))],
        ((0, -245, -135), (20, 25, 15)),
        (0.1, 0.1, 0.1),
        6,
        2,
        on_head=False,
    ),
    "collar": Prop(
        0.5,
        [(_STILL, (78, 28, 72))],
        ((0, -135, -115), (5, 15, 8)),
        (0.1, 0.3, 0.1),
        8,
        2,
        on_head=False,
    ),
    "hair": Prop(
        0.9, [(_STILL, (88, 80, 102))], ((0, 95, -113), (4, 12, 8)), (0.08, 0.1, 0.04), 8, *_HAIR
    ),
    "fringe": Prop(
        0.4, [(_STILL, (68, 42, 62))], ((0, 100, -68), (16, 14, 5)), (0.15, 0.15, 0.03), 25, *_HAIR
    ),
    "long hair, left": Prop(
        0.3, [(_STILL, (22, 140, 55))], ((78, -10, -100), (8, 20, 22)), (0.3, 0.2, 0.1), 7, *_HAIR
    ),
    "long hair, right": Prop(
        0.3, [(_STILL, (22, 140, 55))], ((-78, -10, -100), (8, 20, 22)), (0.3, 0.2, 0.1), 7, *_HAIR
    ),
    "glasses": Prop(
        0.12,
        [*_RIMS, ((0, 9, 2), (11, 2, 2))],
        ((0, 37, -16), (1, 4, 3)),
        (0.07, 0.15, 0),
        2,
        0,
        0.15,
        "glasses",
    ),
    "mask": Prop(
        0.03,
        [(_STILL, (74, 60, 68))],
        ((0, -28, -56), (2, 5, 3)),
        (0.06, 0.08, 0.02),
        5,
        0.6,
        part="mask",
    ),
    "hand": Prop(
        0.06,
        [(_STILL, (44, 52, 14)), *_FINGERS],
        ((0, -85, 15), (85, 45, 15)),
        (0.1, 0.1, 0.1),
        60,
        part="hand",
    ),
}

_UPRIGHT: dict[str, Any] = {"part": "clutter", "on_head": False}
_FOREARM = ((0, -150, -15), (32, 150, 30))
_FIST = [
    (_STILL, (44, 42, 34)),
    *(((x, 30, 18), (11, 16, 18)) for x in (-30, -10, 10, 30)),
    _FOREARM,
]
_OPEN_HAND = [(_STILL, (44, 52, 14)), *_FINGERS, ((48, 5, 4), (12, 34, 11)), _FOREARM]
_BEHIND = ((0, -250, -1150), (1300, 650, 450))


def _tuft(chance: float, place: Triple, radii: Triple) -> Prop:
    return Prop(chance, [(_STILL, radii)], (place, (14, 12, 14)), (0.3, 0.3, 0.3), 50, *_HAIR)


# A whole frame shows more of a person than a portrait does.
PERSON = PROPS | {
    "hand": PROPS["hand"]._replace(parts=_OPEN_HAND),
    "torso": Prop(
        1,
        [
            ((0, 0, 0), (175, 400, 115)),
            ((0, -620, 0), (170, 620, 105)),
            *_mirrored(((205, 20, -5), (50, 260, 55))),
        ],
        ((0, -520, -135), (15, 15, 10)),
        (0.15, 0.02, 0.15),
        4,
        2,
        on_head=False,
    ),
    "raised hand": Prop(
        0.15, _OPEN_HAND, ((190, -60, 0), (70, 130, 80)), turn_deg=35, part="hand", on_head=False
    ),
    "raised fist": Prop(
        0.1, _FIST, ((-190, -90, 0), (70, 130, 80)), turn_deg=35, part="hand", on_head=False
    ),
    "tuft, top": _tuft(0.55, (0, 150, -85), (55, 30, 50)),
    "tuft, left": _tuft(0.5, (55, 120, -100), (36, 42, 60)),
    "tuft, right": _tuft(0.5, (-55, 120, -100), (36, 42, 60)),
    "bun": _tuft(0.15, (0, 150, -190), (42, 42, 42)),
    "hair down the back": _tuft(0.3, (0, -20, -175), (80, 150, 40))._replace(turn_deg=6),
}
# In place of the person, where a finder would like to see a face.
DECOYS = {
    "ball": Prop(
        0.3, [(_STILL, (90, 100, 90))], ((0, 20, -90), _STILL), (0.3, 0.3, 0.1), **_UPRIGHT
    ),
    "fist": Prop(0.2, _FIST, ((0, 0, -20), (60, 60, 20)), turn_deg=60, part="hand"),
    "lone hand": Prop(0.2, _OPEN_HAND, ((0, 0, -20), (90, 60, 20)), turn_deg=60, part="hand"),
}
_PRINT: dict[str, Any] = {"turn_deg": 12, "part": "photograph", "shape": SHEET, "on_head": False}
PHOTOGRAPHS = {
    "flat photograph": Prop(
        1, [(_STILL, (100, 140, 0.01))], (_STILL, _STILL), (0.25, 0.25, 0), **_PRINT
    ),
    "curled photograph": Prop(
        1, [(_STILL, (85, 140, 45))], (_STILL, _STILL), (0.2, 0.25, 0.6), **_PRINT
    ),
    "holding hand": Prop(
        0.7, _FIST, ((0, -150, -30), (70, 10, 5)), turn_deg=30, part="hand", on_head=False
    ),
}
FURNITURE = {
    **{
        f"box {n}": Prop(
            0.55, [(_STILL, (220, 260, 140))], _BEHIND, (0.75, 0.75, 0.6), 8, shape=BOX, **_UPRIGHT
        )
        for n in range(6)
    },
    **{
        f"lump {n}": Prop(
            0.45, [(_STILL, (130, 150, 120))], _BEHIND, (0.6, 0.7, 0.5), 60, 4, **_UPRIGHT
        )
        for n in range(4)
    },
}
WALL_CHANCE, WALL_BEHIND_MM = 0.7, (300, 1500)
NOSE_ERROR_MM = (3.0, 3.0, 1.5)  # standard deviations, across, up and in depth
POSE_ERROR_DEG = 3.5  # about each axis
# Smooth changes of a face from one capture to the next, as standard deviations above and below the
# nose: soft tissue moves in more ways than a model's expressions do, most of all round the mouth.
SWELL_MM = (0.5, 1.8)
ROLL_DEG = 4.0
