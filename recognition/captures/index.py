"""The capture index: a CSV that lists any captures. docs/captures.md has its columns."""

import difflib
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from depthgen.types import Float32Array
from recognition.captures import files, table
from recognition.captures.camera import StatedCamera
from recognition.captures.files import Record
from recognition.captures.table import Row
from recognition.collection import GALLERY, PROBE, ROLES, TRAIN

_LANDMARKS = [f"rgb_{axis}{number}" for number in range(1, 6) for axis in "xy"]
_CAMERA = ["focal_px", "fx", "fy", "cx", "cy", "depth_unit_mm", "depth_scale"]
_SETTINGS = ["role", "subset", "nose_x", "nose_y", *_CAMERA]
_NEAR_MISSES = {
    "focal": "focal_px",
    "focal_length": "focal_px",
    "unit": "depth_unit_mm",
    "split": "role",
    "ppx": "cx",
    "ppy": "cy",
    "depth_units": "depth_scale",
}


def read(path: Path, camera: StatedCamera, are_probes: bool = False) -> list[Record]:
    """Probes need no identity, and a file of theirs that is missing fails only when it is read."""

    def is_header(columns: set[str]) -> bool:
        return bool(columns & {"depth", "rgb"}) and ("identity" in columns or are_probes)

    rows = table.read_table(path, is_header, "the columns identity and depth (or rgb)")
    _check_columns(rows[0])
    has_roles = any(row.text("role") for row in rows)
    records = [_record(row, path.parent, camera, has_roles, are_probes) for row in rows]
    _check_spelling(rows, records)
    return records if has_roles else first_of_each_enrolled(records)


def first_of_each_enrolled(records: list[Record]) -> list[Record]:
    """With no roles given, all may be trained on; in a test each person's first is the gallery."""
    firsts = {record.identity: record for record in reversed(records)}
    return [
        replace(r, roles=(TRAIN, GALLERY if firsts[r.identity] is r else PROBE)) for r in records
    ]


def _check_columns(row: Row) -> None:
    """Other columns are the user's own, but a misspelt one would silently lose its values."""
    absent = [column for column in _SETTINGS if column not in row.cells]
    for column in set(row.cells) - {"", "depth", "rgb", "identity", *_SETTINGS, *_LANDMARKS}:
        close = [_NEAR_MISSES.get(column), *difflib.get_close_matches(column, absent, 1, 0.8)]
        if meant := next((name for name in close if name in absent), None):
            raise row.error(
                f"the column {column} is unknown; rename it to {meant}, or to something unlike it"
            )


def _check_spelling(rows: list[Row], records: list[Record]) -> None:
    spellings: dict[str, str] = {}
    for row, record in zip(rows, records, strict=True):
        first = spellings.setdefault(record.identity.casefold(), record.identity)
        if first != record.identity:
            raise row.error(
                f"{record.identity!r} and {first!r} differ only in case; spell one person one way"
            )


def _record(
    row: Row, folder: Path, camera: StatedCamera, has_roles: bool, are_probes: bool
) -> Record:
    identity, role = table.name(row.text("identity")), row.text("role").lower()
    if not are_probes and not identity:
        raise row.error("its identity is empty")
    if has_roles and role not in ROLES:
        raise row.error(f"its role is {row.text('role')!r}, not one of {', '.join(ROLES)}")
    depth, rgb = (_file(row, folder, column, not are_probes) for column in ("depth", "rgb"))
    if not depth and not rgb:
        raise row.error("it names no depth or rgb file")
    nose, landmarks = _points(row, ["nose_x", "nose_y"]), _points(row, _LANDMARKS)
    camera = _camera(row, camera)
    tip = None if nose is None else (float(nose[0, 0]), float(nose[0, 1]))
    return Record(
        where=row.where,
        identity=identity,
        roles=(role,),
        subset=table.name(row.text("subset")) or "all",
        depth=partial(files.read_depth, depth, camera, tip) if depth else None,
        camera=camera if depth and not files.is_scan(depth) else None,
        colour=partial(files.read_colour, rgb, landmarks) if rgb else None,
    )


def _file(row: Row, folder: Path, column: str, must_exist: bool) -> Path | None:
    if not row.text(column):
        return None
    path = folder / row.text(column).replace("\\", "/")
    try:
        is_there = path.is_file()
    except OSError:
        is_there = False
    if must_exist and not is_there:
        raise row.error(f"its {column} file {path} is missing")
    return path


def _points(row: Row, columns: list[str]) -> Float32Array | None:
    values = [row.number(column) for column in columns]
    if None not in values:
        return np.array(values, np.float32).reshape(-1, 2)
    if any(value is not None for value in values):
        raise row.error(
            f"its {columns[values.index(None)]} is empty; give all of {', '.join(columns)} or none"
        )
    return None


def _camera(row: Row, options: StatedCamera) -> StatedCamera:
    """The row's own values come before the options'."""
    focal, fx, fy = (_positive(row, column) for column in ("focal_px", "fx", "fy"))
    unit, scale = (_positive(row, column) for column in ("depth_unit_mm", "depth_scale"))
    if scale:  # RealSense gives metres a step, Open3D steps a metre, and BOP millimetres a step
        scale = scale * 1000 if scale < 0.02 else 1000 / scale if scale >= 50 else scale
    for names, one, other in (
        ("focal_px and fx", focal, fx),
        ("depth_unit_mm and depth_scale", unit, scale),
    ):
        if one and other and abs(one / other - 1) > 0.02:
            raise row.error(f"its {names} disagree; keep one")
    return replace(
        options,
        fx=fx or focal or fy or options.fx,
        fy=fy,
        cx=row.number("cx"),
        cy=row.number("cy"),
        unit_mm=unit or scale or options.unit_mm,
    )


def _positive(row: Row, column: str) -> float | None:
    value = row.number(column)
    if value is not None and not 0 < value < 1e6:
        raise row.error(f"its {column} is {value:g}, but should be above 0 and under a million")
    return value
