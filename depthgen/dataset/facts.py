"""What a sample's JSON has to hold. The kernels that use these numbers check nothing."""

from typing import Annotated, NotRequired

from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from depthgen.dataset.recipe import MOST_IDENTITIES, explain

_Whole = Annotated[int, Field(ge=0, le=MOST_IDENTITIES)]
_Real = Annotated[float, Field(ge=-1e6, le=1e6)]
_Positive = Annotated[float, Field(ge=1e-3, le=1e6)]
_Row = tuple[_Real, _Real, _Real, _Real]
_Pixel = tuple[_Real, _Real]


class Facts(TypedDict):
    identity: _Whole
    expression: _Whole
    view: _Whole
    yaw_deg: _Real
    pitch_deg: _Real
    roll_deg: _Real
    intrinsics: tuple[_Positive, _Positive, _Real, _Real]
    world_to_camera: tuple[_Row, _Row, _Row]
    nose: tuple[_Real, _Real, _Positive]
    landmarks: NotRequired[tuple[_Pixel, _Pixel, _Pixel, _Pixel, _Pixel]]


_PARSER = TypeAdapter(Facts).validator


def parse_facts(file: memoryview) -> Facts:
    try:
        return _PARSER.validate_json(bytes(file))
    except ValidationError as error:
        raise ValueError(explain(error)) from None
