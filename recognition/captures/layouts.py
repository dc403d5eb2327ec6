"""Works out what DATA is, and opens it."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import depthgen
from depthgen import Capture, Dataset, DepthgenError, Recipe
from depthgen.types import Location
from recognition.captures import folders, index
from recognition.captures.benchmarks import bosphorus, eurecom, iiitd, lock3dface
from recognition.captures.camera import Known, StatedCamera
from recognition.captures.collection import Captures
from recognition.collection import GALLERY, PROBE, STRANGER, TRAIN, Collection
from recognition.config import DataConfig, option
from recognition.fusion.schemes import DEPTH, RGB
from recognition.rendered import Mixture, Rendered

log = logging.getLogger("depthgen")

SPLIT = "split.json"
_CAMERA_KEYS = frozenset({"sensor", "focal_px", "depth_unit_mm"})
_INDEX_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", "")
BENCHMARKS = {"Lock3DFace": lock3dface, "IIIT-D": iiitd, "Bosphorus": bosphorus, "EURECOM": eurecom}


class Folds(tuple[Collection, ...]):
    """Opened data: one collection, or one for each fold of a cross-validation."""


Source = Location | Recipe | Dataset
Data = Source | Sequence[Source] | Folds


def open_data(
    sources: list[Data],
    config: DataConfig,
    runs: Iterable[object] = (),
    wanted: Sequence[str] = (RGB, DEPTH),
) -> list[Folds]:
    """Each of a job's sources. A setting that has an effect on none of them is refused.

    A benchmark's split is `config`'s, else the first that one of the `runs` has kept. Of a
    folder, only the `wanted` modalities are taken.
    """
    kept = (Path(run, SPLIT) for run in runs if isinstance(run, str | os.PathLike))
    split = config.split or next(filter(Path.is_file, kept), None)
    # The model is for the recipes. With none, it has to be the one behind the shards.
    has_recipes = any(depthgen.is_recipe(one) for source in sources for one in _each(source))

    def model_for(one: object) -> Any:
        return config.model if depthgen.is_recipe(one) or not has_recipes else None

    opened = [
        _open(one, config.model_copy(update={"split": split}), model_for, wanted) for one in sources
    ]
    if not any(isinstance(one, Folds) for one in sources):
        used = {"seed"}.union(*(folds[0].uses for folds in opened))
        for key, field in DataConfig.model_fields.items():
            if key not in used and getattr(config, key) != field.default:
                raise _no_effect(key)
        if not any(folds[0].capture for folds in opened):
            _refuse_a_simulation(config)
    return opened


def _no_effect(key: str) -> DepthgenError:
    return DepthgenError(f"{option(key)} has no effect on this kind of data. Leave it out.")


def _refuse_a_simulation(config: DataConfig) -> None:
    if "sensor" in config.stated and not StatedCamera.of(config).sensor:
        raise DepthgenError(
            f"--sensor has no effect on real captures as {config.sensor}. Name their own camera."
        )


def _each(data: Data) -> list[Any]:
    return list(data) if isinstance(data, list | tuple) else [data]


def is_rendered(data: Data) -> bool:
    return all(
        isinstance(one, Recipe | Dataset)
        or (not isinstance(one, Collection) and depthgen.is_dataset(one))
        for one in _each(data)
    )


def _open(
    data: Data, config: DataConfig, model_for: Callable[[object], Any], wanted: Sequence[str]
) -> Folds:
    if isinstance(data, Folds):
        return data
    if not (each := _each(data)):
        raise DepthgenError("The list of datasets is empty.")
    if is_rendered(data):
        datasets = [depthgen.open_dataset(one, model_for(one)) for one in each]
        capture = Capture(config.sensor, config.clutter)
        if len(datasets) > 1:
            return Folds([Mixture(datasets, capture, config.seed)])
        return Folds([Rendered(datasets[0], capture, config.seed)])
    if len(each) > 1:
        odd = next(one for one in each if not is_rendered(one))
        raise DepthgenError(
            f"{odd} is no rendered dataset or recipe, and only those mix. To join real captures,"
            " list them in one index."
        )
    try:
        return Folds(_open_captures(Path(each[0]), config, wanted))
    except OSError as error:
        raise DepthgenError(f"Cannot read {error.filename or data}: {error.strerror}.") from error


def _open_captures(path: Path, config: DataConfig, wanted: Sequence[str]) -> list[Captures]:
    if not path.exists():
        raise DepthgenError(f"There is no dataset, benchmark folder or capture index at {path}.")
    if path.is_file() and path.suffix.lower() in folders.KINDS:
        return [open_loose([path], GALLERY, config, wanted)]
    camera = StatedCamera.of(config)
    if listed := path if path.is_file() else _index_in(path):
        return [Captures(index.read(listed, camera), config.detector, _CAMERA_KEYS)]
    for name, reader in BENCHMARKS.items():
        if reader.matches(path):
            log.info("Reading %s as %s.", path, name)
            uses: frozenset[str] = getattr(reader, "USES", frozenset())
            folds = [Captures(one, config.detector, uses) for one in reader.read(path, config)]
            if "split" in uses:
                train = {record.identity for record in folds[0].records if TRAIN in record.roles}
                folds[0].split = {
                    "train": sorted(train),
                    "test": sorted(set(folds[0].labels.names) - train),
                }
            return folds
    log.info("Reading %s as one folder for each person.", path)
    return [Captures(folders.read(path, camera, wanted), config.detector, _CAMERA_KEYS)]


def _index_in(folder: Path) -> Path | None:
    return next((path for path in folder.glob("*") if path.name.lower() == "index.csv"), None)


def open_loose(
    paths: Iterable[Path],
    role: str,
    config: DataConfig,
    wanted: Sequence[str],
    cameras: frozenset[Known] = frozenset(),
) -> Captures:
    """All that these files, folders and indexes hold. Of an index with roles, those in this one.

    Probes that state no camera take the gallery's `cameras`. An unreadable one stops no other.
    """
    _refuse_a_simulation(config)
    records, camera = [], StatedCamera.of(config, cameras)
    roles = {PROBE, STRANGER} if role == PROBE else {role}
    for path in paths:
        listed = _index_in(path) if path.is_dir() else None
        if path.is_dir() and not listed:
            records += folders.read(path, camera, wanted)
        elif listed or path.suffix.lower() in _INDEX_SUFFIXES:
            rows = index.read(listed or path, camera, are_probes=role == PROBE)
            has_roles = all(len(record.roles) == 1 for record in rows)
            records += [record for record in rows if roles & set(record.roles) or not has_roles]
        else:
            records.append(folders.record_of(path, path.stem, camera))
    if not records:
        raise DepthgenError(f"No row of the index has the role {role}.")
    records = [replace(record, roles=(role,)) for record in records]
    captures = Captures(records, config.detector, _CAMERA_KEYS)
    captures.forgives = role == PROBE
    return captures
