"""How to cut a cluster into equal workers."""

import math
from typing import NamedTuple

from depthgen.run.worker import THREADS_PER_PROCESS


class Node(NamedTuple):
    id: str
    cores: int
    gpus: int


class Shape(NamedTuple):
    threads: int
    gpus: float


def fit(
    nodes: list[Node], backend: str, most_cores: int | None, is_crowded: bool
) -> tuple[Shape, int]:
    """A worker's shape, and how many to ask for: those that fit and, with no cap, one more.

    On a cluster that other jobs crowd, only the smallest worker may find room.
    """
    with_gpus = [node for node in nodes if node.gpus and backend == "egl"]
    # The cores that go with each GPU, or each node's cores.
    pools = [max(node.cores // node.gpus, 1) for node in with_gpus for _ in range(node.gpus)]
    pools = pools or [node.cores for node in nodes]
    largest = 1 if is_crowded else min(THREADS_PER_PROCESS[backend], most_cores or math.inf)

    def cores_used(threads: int) -> int:
        used = sum(pool // threads for pool in pools) * threads
        return min(used, most_cores // threads * threads) if most_cores else used

    # Each process holds shards in memory, so a few idle cores are better than many small workers.
    enough = 0.85 * cores_used(1)
    threads = max(t for t in range(1, int(largest) + 1) if cores_used(t) >= enough) if pools else 1
    share = math.floor(1e4 / (max(pools) // threads)) / 1e4 if with_gpus else 0
    count = cores_used(threads) // threads + 1
    return Shape(threads, share), min(count, most_cores // threads) if most_cores else count
