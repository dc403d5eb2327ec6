"""Cuts a cluster into workers."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from depthgen.run.worker import THREADS_PER_PROCESS


class Node(NamedTuple):
    id: str
    cores: int
    gpus: int


class Shape(NamedTuple):
    threads: int
    gpus: float = 0
    node: str | None = None  # whose cores it counts against
    may_move: bool = False  # to another node, if that one is busy


# It is never given work: it waits for a free GPU, which makes an autoscaler add a node.
NEW_GPU = Shape(1, 1)


def fit(
    nodes: list[Node], backend: str, needs_gpu: bool, max_cores: int | None, is_crowded: bool
) -> list[Shape]:
    """The workers that fit and, with no cap, one more. Every GPU gets one before any gets two.

    Where other jobs crowd it, only the smallest worker may find room, and not where planned.
    """
    with_gpus = [node for node in nodes if node.gpus and backend == "egl"]
    # The cores that go with each GPU, or each node's cores.
    pools = [(n, max(n.cores // n.gpus, 1)) for n in with_gpus for _ in range(min(n.gpus, n.cores))]
    if not (needs_gpu := needs_gpu or bool(with_gpus)):
        pools = [(node, node.cores) for node in nodes]
    largest = 1 if is_crowded else min(THREADS_PER_PROCESS[backend], max_cores or math.inf)
    if needs_gpu:
        largest = min([largest, *(cores for _, cores in pools)])

    def places(threads: int) -> list[Node]:
        turns = [(turn, node) for node, cores in pools for turn in range(cores // threads)]
        in_order = [node for _, node in sorted(turns, key=lambda pair: pair[0])]
        return in_order[: max_cores and max_cores // threads]

    # Each process holds shards in memory, so a few idle cores are better than many small workers.
    enough = 0.85 * len(places(1))
    sizes = range(1, int(largest) + 1 if pools else 2)
    threads = max(size for size in sizes if len(places(size)) * size >= enough)
    chosen = places(threads)
    has_room = not max_cores or (len(chosen) + 1) * threads <= max_cores
    if not needs_gpu:
        return [Shape(threads)] * (len(chosen) + has_room)
    # Ray fills one GPU before the next, so each node's shares have to add up to all of its GPUs.
    shares = {node: 10_000 // -(-n // node.gpus) / 10_000 for node, n in Counter(chosen).items()}
    return [
        *(Shape(threads, shares[node], node.id, is_crowded) for node in chosen),
        *[NEW_GPU] * has_room,
    ]


def missing(wanted: list[Shape], present: Iterable[Shape]) -> list[Shape]:
    """Those of the wanted workers whose cores are not in use already."""
    in_use, left = Counter[str | None](), []
    for shape in present:
        in_use[shape.node] += shape.threads
    for shape in wanted:
        left += [shape] * (in_use[shape.node] <= 0)
        in_use[shape.node] -= shape.threads
    return left
