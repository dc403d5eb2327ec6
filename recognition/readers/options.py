"""How to read DATA, beyond its path."""

import json
from dataclasses import dataclass
from pathlib import Path

from depthgen.errors import DepthgenError
from depthgen.portable import Streams
from depthgen.storage.local import LocalStore


@dataclass(frozen=True)
class DataOptions:
    # For a rendered dataset or a recipe:
    sensor: str = "kinect-v2"
    clutter: bool | None = None
    model: str | None = None
    # For real captures:
    detector: str | None = None
    second_visits: Path | None = None
    split: Path | None = None  # a file of who is trained on; without one, a seeded choice
    keep_split: Path | None = None  # where to save that
    every: int = 10  # of a clip's frames, one in this many is used
    seed: int = 0


def training_people(people: list[str], count: int, options: DataOptions) -> set[str]:
    if options.split:
        train = _read_split(options.split, people)
    else:
        # Each person's draw is their own, so a missing folder does not reshuffle everyone else.
        streams = Streams.seeded(options.seed).child("split")
        train = set(sorted(people, key=lambda person: streams.child(person).bits(1).item())[:count])
    if options.keep_split:
        text = json.dumps({"train": sorted(train), "test": sorted(set(people) - train)}, indent=1)
        store = LocalStore(options.keep_split.parent)
        store.create(options.keep_split.name, text.encode())
        store.tidy()
    return train


def _read_split(path: Path, people: list[str]) -> set[str]:
    try:
        saved = json.loads(path.read_text("utf-8-sig"))
        train, test = (
            {str(person).zfill(3) for person in saved[part]} for part in ("train", "test")
        )
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise DepthgenError(
            f"Cannot use {path} as a split with the lists train and test ({error})."
        ) from error
    if odd := (train & test) | (set(people) - train - test):
        raise DepthgenError(f"{path} must have each person in one list, and {min(odd)} is not.")
    return train
