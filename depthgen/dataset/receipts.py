"""How an unfinished dataset knows which shards are done, with any number of writers.

A writer stores its receipt and then creates the shard, only if there is none yet. So every shard
that exists has a receipt, and no late or rival attempt can change a finished shard. Two attempts
may differ in their bytes (another GPU, another CPU's compressor), so a receipt's name holds the
size and the hash of the attempt that it describes.
"""

import hashlib
import re
from collections import defaultdict
from contextlib import suppress

from pydantic import BaseModel, ValidationError

from depthgen.dataset.manifest import Shard, shard_name
from depthgen.errors import DepthgenError
from depthgen.storage.store import UNFINISHED, Store
from depthgen.synthesis.recipe import Recipe

_NAME = re.compile(r"(\d{6})\.tar\.(\d+)\.([0-9a-f]{16})\.json")
_MAX_BYTES = 10_000


class Receipt(BaseModel):
    shard: Shard
    renderer: str


def _name(shard: str, size: int, sha256: str) -> str:
    return f"{UNFINISHED}/{shard}.{size}.{sha256[:16]}.json"


def hash_in(name: str) -> str:
    """The start of the shard's SHA-256, from its receipt's name."""
    return name.split(".")[-2]


def commit(store: Store, receipt: Receipt, data: bytes | memoryview, overwrite: bool) -> None:
    shard = receipt.shard
    store.replace(_name(shard.name, shard.bytes, shard.sha256), receipt.model_dump_json().encode())
    if overwrite:
        store.replace(shard.name, data)
    else:
        store.create(shard.name, data)


def survey(store: Store) -> dict[int, str]:
    """The finished shards' numbers, each with its receipt's name."""
    sizes, hashes = store.sizes(), defaultdict(list)
    for match in filter(None, map(_NAME.fullmatch, store.sizes(UNFINISHED))):
        if sizes.get(shard_name(int(match[1]))) == int(match[2]):
            hashes[int(match[1])].append(match[3])
    done = {}
    for number, found in hashes.items():
        name = shard_name(number)
        if len(found) > 1:
            actual = hashlib.sha256(store.read(name, sizes[name]) or b"").hexdigest()
            found[:] = filter(actual.startswith, found)
        if found:
            done[number] = _name(name, sizes[name], found[0])
    return done


def read(store: Store, recipe: Recipe, number: int, name: str) -> Receipt | None:
    """None if it has gone meanwhile."""
    text = store.read(name, _MAX_BYTES)
    if text is None:
        return None
    with suppress(ValidationError):
        receipt = Receipt.model_validate_json(text)
        shard = receipt.shard
        is_its_own = _name(shard.name, shard.bytes, shard.sha256) == name
        if is_its_own and shard.samples == recipe.samples_in_shard(number):
            return receipt
    raise DepthgenError(f"{store}/{name} is damaged. Remove it, and repeat the command.")
