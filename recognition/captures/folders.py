"""Loose files, and folders with one folder a person, as CASIA-WebFace has."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

import depthgen
from depthgen import DepthgenError
from recognition.captures import files, table
from recognition.captures.camera import StatedCamera
from recognition.captures.files import Record
from recognition.captures.index import first_of_each_enrolled
from recognition.fusion.schemes import DEPTH, RGB

KINDS = (*depthgen.PICTURE_SUFFIXES, *depthgen.DEPTH_SUFFIXES, *depthgen.SCAN_SUFFIXES)
_INFRARED = "infrared"
# Words in a file's or a subfolder's name that say what it is. Depth and infrared look alike inside.
_WORDS = {
    DEPTH: "depth|dep|d|range",
    RGB: "rgb|colou?r|c|image|img|photo",
    _INFRARED: "n?ir|infra_?red|ab|amplitude|intensity|conf|confidence",
}
_NAMED_IN_A_WARNING = 200


def _word(pattern: str) -> re.Pattern[str]:
    return re.compile(f"(?<![a-z])(?:{pattern})(?![a-z])")


def record_of(path: Path, identity: str, camera: StatedCamera) -> Record:
    """Scans and files of more than 8 bits a pixel are depth, and other pictures are colour."""
    record = Record(str(path), table.name(identity), ())
    if path.suffix.lower() in depthgen.PICTURE_SUFFIXES and not depthgen.holds_depth(path):
        return replace(record, colour=partial(files.read_colour, path))
    own = None if files.is_scan(path) else camera
    return replace(record, depth=partial(files.read_depth, path, camera), camera=own)


def read(folder: Path, camera: StatedCamera, wanted: Collection[str]) -> list[Record]:
    """A file directly in the folder is a person of that name. What is left out is named."""
    left_out: dict[str, list[str]] = defaultdict(list)
    loose = [path for path in sorted(folder.iterdir()) if not path.is_dir()]
    records = _captures(folder, loose, None, camera, wanted, left_out)
    for person in files.listed(folder):
        paths = [path for path in sorted(person.rglob("*")) if not path.is_dir()]
        records += _captures(person, paths, person.name, camera, wanted, left_out)
    for reason, names in left_out.items():
        more = len(names) - _NAMED_IN_A_WARNING
        shown = ", ".join(names[:_NAMED_IN_A_WARNING]) + f" and {more:,} more" * (more > 0)
        logging.getLogger("depthgen").warning("Left out, as %s: %s.", reason, shown)
    if not records:
        raise DepthgenError(
            f"{folder} is not a dataset or a known benchmark, and holds no pictures or scans."
        )
    return first_of_each_enrolled(records)


def _captures(
    folder: Path,
    paths: list[Path],
    person: str | None,
    camera: StatedCamera,
    wanted: Collection[str],
    left_out: dict[str, list[str]],
) -> list[Record]:
    """Files whose names agree but for a word such as `depth`, `rgb` or `ir` are one capture."""
    alike: dict[str, list[tuple[str, Record]]] = defaultdict(list)
    for path in paths:
        relative = path.relative_to(folder)
        if not all(files.is_visible(Path(part)) for part in relative.parts):
            continue
        if path.suffix.lower() not in KINDS:
            left_out["no frame, picture or scan"].append(str(path))
            continue
        name = re.sub("(?<=[a-z])(?=[A-Z])", "_", relative.with_suffix("").as_posix()).lower()
        key = re.sub(r"[\W_]+", " ", _word("|".join(_WORDS.values())).sub("", name)).strip()
        alike[key].append((name, record_of(path, person or path.stem, camera)))
    records = []
    for group in alike.values():
        kept = []
        for name, record in group:
            # A loose file with no partner may be a person whose name is such a word.
            is_infrared = _word(_WORDS[_INFRARED]).search(name) and (person or len(group) > 1)
            if is_infrared and not _word("depth").search(name):
                left_out[_INFRARED].append(record.where)
            else:
                kept.append(record)
        depths, colours = [r for r in kept if r.depth], [r for r in kept if r.colour]
        is_pair = len(depths) == len(colours) == 1
        records += [replace(depths[0], colour=colours[0].colour)] if is_pair else kept
    usable = [r for r in records if (DEPTH in wanted and r.depth) or (RGB in wanted and r.colour)]
    if usable and (others := set(records) - set(usable)):
        reason = f"the network takes only {' and '.join(wanted)}"
        left_out[reason] += sorted(record.where for record in others)
    return usable or records
