"""Publishes a dataset: checksums first, as a claim on the place, and the manifest last."""

import hashlib
import logging
import os
from dataclasses import dataclass

from depthgen._runtime.cores import in_threads
from depthgen.dataset.manifest import MANIFEST, MAX_MANIFEST_BYTES, Shard
from depthgen.dataset.pictures import to_png
from depthgen.dataset.reader import StoredDataset
from depthgen.dataset.shards import find_damage, read_shard
from depthgen.errors import DamagedShardError, DepthgenError
from depthgen.publish import metadata
from depthgen.publish.destinations import Destination, open_destination
from depthgen.publish.preview import contact_sheet
from depthgen.types import Location, Progress, no_progress

CHECKSUMS, PREVIEW = "SHA256SUMS", "preview.png"
_OTHER_FILES = 6  # beside the shards


@dataclass(frozen=True)
class Publication:
    destination: str
    samples: int
    with_shards: bool
    licence: str
    kept: list[str]  # files that were edited since the last publication, and left as they are


def publish_dataset(
    dataset: Location,
    destination: Location,
    name: str | None = None,
    shards: bool | None = None,
    public: bool = False,
    progress: Progress = no_progress,
) -> Publication:
    """Publish to a folder, an fsspec URL or `hf://datasets/OWNER/NAME`. Calling it again resumes.

    Nothing is written unless every shard is whole. By default the licence decides on `shards`.
    """
    source, place = StoredDataset(dataset), open_destination(os.fspath(destination), public)
    manifest, store = source.manifest, source.store
    with_shards = manifest.model.redistributable if shards is None else shards
    if with_shards and len(manifest.shards) + _OTHER_FILES > place.max_files:
        raise DepthgenError(
            f"{place} takes {place.max_files:,} files, and this dataset has"
            f" {len(manifest.shards):,} shards. Render it with a larger --shard-size, or publish"
            " with --no-shards."
        )
    damage = find_damage(manifest, lambda n: read_shard(store, manifest.shards[n]), progress)
    for number, problem in damage.items():
        raise DamagedShardError(store, manifest.shards[number].name, problem)
    name = name or metadata.title(store)
    files = {
        "README.md": metadata.card(manifest, name, with_shards),
        "croissant.json": metadata.croissant(manifest, name),
        "shardindex.json": metadata.wids_index(manifest, name),
        **({PREVIEW: to_png(contact_sheet(source))} if with_shards else {}),
        MANIFEST: store.read(MANIFEST, MAX_MANIFEST_BYTES) or b"",
    }
    hashes = {shard.name: shard.sha256 for shard in manifest.shards if with_shards}
    hashes |= {file: hashlib.sha256(data).hexdigest() for file, data in files.items()}

    there = place.sizes()
    earlier = _earlier_publication(place, set(there) & {CHECKSUMS, *hashes}, hashes[MANIFEST])
    data = {shard.name for shard in manifest.shards} | ({PREVIEW} & set(earlier))
    if not with_shards and (left := sorted(data & set(there))):
        raise DepthgenError(
            f"{place} holds {len(left):,} of the data's files, such as {left[0]}, so the card could"
            " not say that they are not there. Remove the shards and the picture, or choose another"
            " destination. A hub repo keeps removed files in its history."
        )
    present = [file for file in hashes if file in there]
    found = dict(zip(present, in_threads(place.sha256, present), strict=True))
    kept = [f for f in files if found.get(f) not in (None, hashes[f], earlier.get(f))]
    if MANIFEST in kept:
        raise DepthgenError(
            f"{place}/{MANIFEST} has changed since it was published. Move it first."
        )
    for file in kept:
        logging.getLogger("depthgen").warning("%s is your own, so it stays as it is.", file)
        del files[file], hashes[file]

    checksums = {CHECKSUMS: "".join(f"{h}  {file}\n" for file, h in hashes.items()).encode()}
    if not earlier:
        place.put(checksums)
    missing = [s for s in manifest.shards if with_shards and found.get(s.name) != s.sha256]
    _copy_shards(source, place, missing, progress)
    last = {MANIFEST: files.pop(MANIFEST)}
    place.put(files | checksums)
    place.put(last)
    return Publication(str(place), manifest.samples, with_shards, manifest.model.licence, kept)


def _copy_shards(
    source: StoredDataset, place: Destination, shards: list[Shard], progress: Progress
) -> None:
    batch, done = {}, 0
    total = sum(shard.samples for shard in shards)
    for shard in shards:
        progress(done, total)
        batch[shard.name] = read_shard(source.store, shard)
        done += shard.samples
        if sum(map(len, batch.values())) >= place.batch_bytes or shard is shards[-1]:
            place.put(batch)
            batch = {}


def _earlier_publication(place: Destination, in_the_way: set[str], sha256: str) -> dict[str, str]:
    """The hashes that it left. Only this dataset, or a publication of it, may be there."""
    if CHECKSUMS in in_the_way:
        lines = place.read(CHECKSUMS).decode(errors="replace").splitlines()
        earlier = {line[66:]: line[:64] for line in lines}
        if earlier.get(MANIFEST) == sha256:
            return earlier
    if MANIFEST in in_the_way and place.sha256(MANIFEST) == sha256:
        in_the_way = {name for name in in_the_way if name != MANIFEST and not name.endswith(".tar")}
    if in_the_way:
        raise DepthgenError(
            f"{place} already holds {max(in_the_way)}, which is not from this dataset. Choose"
            " another destination."
        )
    return {}
