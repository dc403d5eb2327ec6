"""A stored gallery: safetensors, with names and embeddings but no picture and no code."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

import filelock
import safetensors
import safetensors.torch
import torch
from pydantic import BaseModel, Field, ValidationError
from torch import Tensor

import depthgen
from depthgen import DepthgenError
from recognition.captures.camera import Known
from recognition.config import Impostors

SUFFIX, FORMAT_VERSION = ".gallery", 1
MAX_ENTRIES, MAX_NAME_LENGTH, _MAX_BYTES = 2_000_000, 500, 16 * 10**9
_WAIT_S = 600
_OWNER_ALONE = 0o600

Entries = dict[
    str, tuple[Tensor, Tensor]
]  # by branch: unit rows, and each one's place in the names


class Header(BaseModel):
    format_version: Literal[1] = 1
    network: str = Field(
        description="A hash of the weights, and of how faces are prepared for them"
    )
    revision: str = Field(description="New at each save")
    cameras: frozenset[Known]
    # By branch: how rendered people, the enrolled ones, and a user's own strangers score.
    rendered: dict[str, Impostors]
    enrolled: dict[str, Impostors]
    calibrated: dict[str, Impostors]
    changes: int = Field(
        ge=0, description="Entries that came or went since `enrolled` was measured"
    )


class Stored(NamedTuple):
    header: Header
    names: list[str]
    entries: Entries


def is_gallery(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX and not path.is_dir()


def read(path: Path) -> Stored:
    if not path.is_file():
        raise DepthgenError(f"There is no gallery {path}. Make one with `recognition enrol`.")
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError(f"it is over {_MAX_BYTES // 10**9} GB")
        # Read at one go, since a writer may replace it at any moment.
        tensors = safetensors.torch.load(path.read_bytes())
        fields, names = (
            json.loads(tensors.pop(key).numpy().tobytes()) for key in ("header", "names")
        )
        if isinstance(version := fields["format_version"], int) and version > FORMAT_VERSION:
            raise DepthgenError(
                f"{path} has format version {version}. Upgrade to a newer depthgen."
            )
        branches = {key.partition(".")[0] for key in tensors}
        entries = {name: (tensors[f"{name}.rows"], tensors[f"{name}.people"]) for name in branches}
        _check(names, entries)
        return Stored(Header.model_validate(fields), names, entries)
    except OSError as error:
        raise DepthgenError(f"Cannot read {path}: {error.strerror}.") from error
    except (safetensors.SafetensorError, ValueError, LookupError, TypeError, RuntimeError) as error:
        cause = depthgen.explain(error) if isinstance(error, ValidationError) else error
        raise DepthgenError(f"{path} is cut short, damaged or not a gallery ({cause}).") from None


def _check(names: object, entries: Entries) -> None:
    if not isinstance(names, list) or {type(name) for name in names} - {str}:
        raise ValueError("its names are not a list of text")
    if len(set(names)) < len(names):
        raise ValueError("it has a name twice")
    for rows, people in entries.values():
        if (rows.dtype, people.dtype, rows.ndim, people.shape) != (
            torch.float32,
            torch.int64,
            2,
            rows.shape[:1],
        ):
            raise ValueError("its arrays do not fit each other")
        if not ((rows.norm(dim=1) - 1).abs() < 1e-2).all():
            raise ValueError("an embedding does not have unit length")
        if not ((people >= 0) & (people < len(names))).all():
            raise ValueError("an embedding belongs to nobody")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """For one writer at a time. The system lets go of the lock if its holder is killed."""
    real = path.resolve()
    lock = real.with_name(f".{real.name}.lock")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        held = filelock.FileLock(lock, mode=_OWNER_ALONE, is_singleton=True).acquire(_WAIT_S)
    except filelock.Timeout:
        raise DepthgenError(f"Another program has been writing {path} for {_WAIT_S} s.") from None
    except OSError as error:
        raise DepthgenError(f"Cannot write {path}: {error.strerror}.") from error
    with held:
        yield


def write(path: Path, stored: Stored) -> None:
    """Call it under `locked`. It also removes what a killed writer left, which may hold anyone."""
    texts = {"header": stored.header.model_dump_json(), "names": json.dumps(stored.names)}
    tensors = {
        key: torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)
        for key, text in texts.items()
    }
    for name, (rows, people) in stored.entries.items():
        tensors |= {
            f"{name}.rows": rows.cpu().contiguous(),
            f"{name}.people": people.cpu().contiguous(),
        }
    real = path.resolve()
    staging = real.with_name(f".{real.name}.staging")
    try:
        if real.exists() and real.stat().st_mode & 0o077:  # as after a copy
            os.chmod(real, real.stat().st_mode & 0o700)
        depthgen.write_file(
            real, safetensors.torch.save(tensors), mode=_OWNER_ALONE, staging=staging
        )
    except OSError as error:
        raise DepthgenError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)
