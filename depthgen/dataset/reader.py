"""Reads a finished dataset, without torch."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from depthgen.arrays import Int64Array
from depthgen.codec import tar
from depthgen.dataset import layout, sample
from depthgen.dataset.batch import decode_frames
from depthgen.dataset.manifest import MANIFEST, MOST_MANIFEST_BYTES, read_manifest
from depthgen.dataset.sample import Sample
from depthgen.dataset.shards import read_shard
from depthgen.depth.frames import Frames
from depthgen.errors import DamagedShardError
from depthgen.storage.store import open_store

Members = dict[str, memoryview]


def by_key(archive: bytes) -> dict[str, Members]:
    samples: dict[str, Members] = {}
    for name, content in tar.members(archive):
        key, _, suffix = name.partition(".")
        samples.setdefault(key, {})[suffix] = content
    return samples


class Dataset:
    """Yields each `Sample` in stored order, holding one shard in memory at a time."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.store = open_store(location)
        self.manifest = read_manifest(self.store)
        self.recipe, self.model = self.manifest.recipe, self.manifest.model

    @cached_property
    def sha256(self) -> str:
        """Of `manifest.json`."""
        return hashlib.sha256(self.store.read(MANIFEST, MOST_MANIFEST_BYTES) or b"").hexdigest()

    def __len__(self) -> int:
        return self.manifest.samples

    def __iter__(self) -> Iterator[Sample]:
        for number in range(len(self.manifest.shards)):
            yield from self.shard(number)

    def shard(self, number: int, keys: set[str] | None = None) -> Iterator[Sample]:
        """The samples of one shard, or only those with these keys."""
        with self.blaming(number):
            for key, members in self.undecoded(number).items():
                if keys is None or key in keys:
                    yield sample.decode(key, members, self.manifest.recipe.size)

    def undecoded(self, number: int, threads: int = 1) -> dict[str, Members]:
        """Each key's files, by suffix."""
        shard = self.manifest.shards[number]
        with self.blaming(number):
            samples = by_key(read_shard(self.store, shard))
            if len(samples) != shard.samples:
                raise ValueError(f"{len(samples)} samples, not {shard.samples}")
        return samples

    def portraits(self, with_colour: bool) -> Iterator[tuple[Frames, Int64Array]]:
        """Every person's neutral frontal sample, a shard's at a time, with their identities."""
        for number in range(self.recipe.shards):
            faces = layout.faces_in_shard(self.recipe, number)
            if len(people := faces[faces[:, 1] == 0, 0]):
                samples = self.undecoded(number)
                with self.blaming(number):
                    chosen = [samples[(sample.KEY % (person, 0, 0)).decode()] for person in people]
                    yield decode_frames(chosen, self.recipe.size, with_colour)[0], people

    def check_content(self, number: int) -> None:
        """Decode a whole shard and compare it with the manifest's `content_sha256`."""
        shard, digest = self.manifest.shards[number], hashlib.sha256()
        for one in self.shard(number):
            images = [image for image in (one.depth, one.normal) if image is not None]
            digest.update(sample.content_digest(one.key.encode(), b"%d" % one.identity, images))
        if digest.hexdigest() != shard.content_sha256:
            raise DamagedShardError(self.store, shard.name, "has other pixels than the manifest's")

    @contextmanager
    def blaming(self, number: int) -> Iterator[None]:
        """Names the shard when its contents cannot be decoded."""
        try:
            yield
        except (ValueError, LookupError, TypeError) as error:
            name = self.manifest.shards[number].name
            raise DamagedShardError(self.store, name, f"cannot be decoded ({error})") from error


def open_dataset(location: str | os.PathLike[str]) -> Dataset:
    """The finished dataset in a folder or at an fsspec URL."""
    return Dataset(location)
