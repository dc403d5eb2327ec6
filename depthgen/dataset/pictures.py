"""Samples as pictures for people to look at."""

from io import BytesIO
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw

from depthgen.sensing.normals import normals
from depthgen.types import Float32Array, UInt8Array

if TYPE_CHECKING:
    from depthgen.dataset.sample import Sample
    from depthgen.sensing.finding import Face

_TILE, _WIDE_TILE, _CAPTION, _GAP = 128, 256, 22, 6
_BACKGROUND, _PAGE = (24, 26, 31), (52, 56, 66)
# In the order of the parts, and repeated for any further numbers.
_PARTS = np.resize(
    np.frombuffer(
        bytes.fromhex(
            "000000 e8b796 f28e2b 30c0ff 7a4a1e e0304a 701060 f5e642 59a14f"
            " 8c5ad8 4e79a7 10e0c0 ffffff ff9da7 606870 a0a060 ff40e0"
        ),
        np.uint8,
    ),
    (256, 3),
)
_AXIS_MM = 70
_LIGHT = np.array([-0.35, -0.4, -0.85], np.float32)
# Colours at these distances behind the nearest point, in mm.
_RAMP_MM = (0, 25, 60, 110, 190)
_RAMP = np.array([(255, 246, 214), (252, 196, 110), (226, 108, 92), (126, 62, 140), (48, 42, 104)])


def shaded(depth_mm: Float32Array, intrinsics: Float32Array) -> UInt8Array:
    """(H, W) depth as a lit grey surface, which shows its shape best."""
    unit = normals(depth_mm[None], intrinsics[None])[0]
    brightness = 30 + 220 * np.clip(np.tensordot(_LIGHT, unit, 1), 0, 1)
    return np.where(depth_mm[..., None] > 0, brightness[..., None], _BACKGROUND).astype(np.uint8)


def coloured(depth_mm: Float32Array) -> UInt8Array:
    """(H, W) depth in false colour, nearest brightest."""
    behind = depth_mm - depth_mm.min(where=depth_mm > 0, initial=depth_mm.max())
    behind = behind * (_RAMP_MM[-1] / max(np.quantile(behind, 0.8), _RAMP_MM[-1]))  # for a room
    colours = np.stack([np.interp(behind, _RAMP_MM, channel) for channel in _RAMP.T], -1)
    return np.where(depth_mm[..., None] > 0, colours, _BACKGROUND).astype(np.uint8)


def with_parts(picture: UInt8Array, parts: UInt8Array) -> UInt8Array:
    return np.where(parts[..., None] > 0, picture * 0.35 + _PARTS[parts] * 0.65, picture).astype(
        np.uint8
    )


def with_landmarks(picture: UInt8Array, sample: "Sample") -> UInt8Array:
    """Visible ones are green and hidden ones red. The box is yellow."""
    assert sample.landmarks_3d is not None
    zoom = max(2 * _tile(picture)[0] / picture.shape[1], 1)
    size = round(zoom * picture.shape[1]), round(zoom * picture.shape[0])
    canvas = Image.fromarray(picture).resize(size, Image.Resampling.BILINEAR)
    if sample.box is not None and sample.identity >= 0:
        pen, box = ImageDraw.Draw(canvas), (sample.box + 0.5) * zoom
        pen.rectangle(box.tolist(), outline=(250, 210, 60), width=2)
        radius = float(np.clip((box[3] - box[1]) / 55, 1, 4))
        for u, v, _, is_visible in sample.landmarks_3d.tolist():
            colour = (20, 220, 90) if is_visible else (240, 60, 60)
            pen.circle(((u + 0.5) * zoom, (v + 0.5) * zoom), radius, colour)
    return np.asarray(canvas)


def draw_faces(depth_mm: Float32Array, intrinsics: Float32Array, faces: "list[Face]") -> bytes:
    """A PNG of an (H, W) frame, with a ring round each nose and the head's axes and score."""
    zoom = max(640 // max(depth_mm.shape), 1)
    canvas = Image.fromarray(shaded(depth_mm, intrinsics).repeat(zoom, 0).repeat(zoom, 1))
    pen, focal, centre = ImageDraw.Draw(canvas), intrinsics[:2], intrinsics[2:]
    for face in faces:
        tip = np.append((face.nose[:2] - centre) / focal, 1) * face.nose[2]
        points = tip + np.vstack([np.zeros(3), _AXIS_MM * face.head_to_camera.T])
        nose, *ends = ((points[:, :2] / points[:, 2:] * focal + centre + 0.5) * zoom).tolist()
        for end, colour in zip(ends, ("#f03c3c", "#14dc5a", "#3c8cff"), strict=True):
            pen.line([*nose, *end], colour, 3)
        pen.circle(nose, 6, outline="#fad23c", width=2)
        label = f"{face.score:.2f}"
        pen.text(
            (nose[0] + 9, nose[1] + 6),
            label,
            "#fad23c",
            font_size=15,
            stroke_width=2,
            stroke_fill="black",
        )
    return to_png(canvas)


def stored_pictures(sample: "Sample") -> dict[str, UInt8Array]:
    """One for each member that can be drawn, with the labels over the depth."""
    lens = sample.intrinsics.astype(np.float32)
    surface = shaded(sample.depth_mm, lens)
    pictures = {"depth, shaded": surface, "depth, near is bright": coloured(sample.depth_mm)}
    if (captured := sample.captured_mm) is not None:
        pictures["captured"] = shaded(captured, lens)
    if sample.landmarks_3d is not None:
        pictures["landmarks and box"] = with_landmarks(surface, sample)
    if sample.parts is not None:
        pictures["parts"] = with_parts(surface, sample.parts)
    if sample.pncc is not None:
        pictures["PNCC"] = np.where(sample.pncc.any(2, keepdims=True), sample.pncc, surface)
    images = {"normals": sample.normal, "colour": sample.rgb}
    return pictures | {title: image for title, image in images.items() if image is not None}


def _tile(picture: UInt8Array) -> tuple[int, int]:
    height, width = picture.shape[:2]
    scale = (_TILE if width == height else _WIDE_TILE) / max(height, width)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def arrange(rows: dict[str, list[UInt8Array]]) -> Image.Image:
    """Rows of (H, W, 3) pictures, each row under its title, in the shape of the first."""
    size = _tile(next(iter(rows.values()))[0])
    across, down = size[0] + _GAP, size[1] + _CAPTION
    width = max(across * max(map(len, rows.values())), 2 * _TILE) + _GAP
    sheet = Image.new("RGB", (width, down * len(rows) + _GAP), _PAGE)
    for row, (title, pictures) in enumerate(rows.items()):
        ImageDraw.Draw(sheet).text((_GAP, row * down + 4), title, (220, 224, 230), font_size=13)
        for column, picture in enumerate(pictures):
            tile = Image.fromarray(picture).resize(size, Image.Resampling.LANCZOS)
            sheet.paste(tile, (_GAP + column * across, row * down + _CAPTION))
    return sheet


def to_png(picture: Image.Image) -> bytes:
    picture.save(file := BytesIO(), "PNG")
    return file.getvalue()


def sample_picture(sample: "Sample") -> Image.Image:
    return arrange({sample.key: list(stored_pictures(sample).values())})
