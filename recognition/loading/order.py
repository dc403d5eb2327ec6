"""Which samples each step of each rank gets, and which epoch a pass over the data is.

Each rank, and each lane of a rank's batches, keeps one share of the samples for good; an epoch only
shuffles within the shares. So no sample is repeated or dropped, even if the ranks are in different
epochs. A loader's worker serves a lane, and `PassLog` gives all workers of a pass the same epoch.
"""

import json
import os
import secrets
import tempfile
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterator
from multiprocessing.context import get_spawning_popen
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from depthgen import DepthgenError
from depthgen.portable import Streams
from depthgen.types import Int64Array


def batch_bounds(samples: int, batch_size: int, rank: int, ranks: int, lanes: int) -> Int64Array:
    """(steps, 2) where each of a rank's batches starts and ends among all the samples.

    Every rank has as many steps. Step s is in lane `s % lanes`, and a lane's batches are
    consecutive, so a worker that serves one lane reads only its own shards. No batch is a lone
    sample, which batch normalisation cannot take, unless the batch size or the share is one.
    """
    first, last = samples * rank // ranks, samples * (rank + 1) // ranks
    smallest, share = min(batch_size, 2), samples // ranks
    if not share:
        raise DepthgenError(f"{samples} samples cannot give each of {ranks} ranks a batch.")
    steps = max(min(-(-samples // (ranks * batch_size)), share // smallest), 1)
    sizes = np.full(steps, batch_size)
    sizes[-1] = last - first - batch_size * (steps - 1)
    for count in range(2, steps + 1):  # even out as few of the last ones as will do
        if sizes.min() >= smallest:
            break
        sizes[-count:] = (sizes[-count:].sum() + np.arange(count)[::-1]) // count
    by_lane, ends = np.argsort(np.arange(steps) % lanes, kind="stable"), np.empty(steps, np.int64)
    ends[by_lane] = first + np.cumsum(sizes[by_lane])
    return np.stack([ends - sizes, ends], 1)


class Share:
    """The samples from `first` to `last` of epoch 0's order, in the order of some epoch."""

    def __init__(
        self, block_sizes: list[int], streams: Streams, epoch: int, first: int, last: int
    ) -> None:
        self._sizes, self._first = np.array(block_sizes), first
        self._at_first, self._now = streams.child("epoch", 0), streams.child("epoch", epoch)
        blocks = self._at_first.child("blocks").order(len(block_sizes))
        starts = np.empty_like(self._sizes)
        starts[blocks] = np.cumsum(self._sizes[blocks]) - self._sizes[blocks]
        # For each block, the stretch of its epoch 0 order that is in the share.
        self._spans = np.clip(np.subtract.outer([first, last], starts), 0, self._sizes).T
        self._blocks = self._now.child("blocks").order(len(block_sizes))
        self._ends = np.cumsum(np.diff(self._spans[self._blocks])[:, 0])
        self._latest = -1, np.empty(0, np.int64)

    def take(self, first: int, last: int) -> Iterator[tuple[int, Int64Array]]:
        """A stretch of the share, as blocks and places in them."""
        at, end = first - self._first, last - self._first
        while at < end:
            turn = int(np.searchsorted(self._ends, at, "right"))
            block = int(self._blocks[turn])
            places = self._places(block)[at - self._ends[turn] :][: end - at]
            yield block, places
            at += len(places)

    def after(self, block: int) -> int | None:
        """The block that is taken next."""
        used = self._blocks[np.diff(self._ends, prepend=0) > 0].tolist()
        return next(iter(used[used.index(block) + 1 :]), None)

    def _places(self, block: int) -> Int64Array:
        if self._latest[0] != block:
            own, order = (
                one.child("samples", block).order(self._sizes[block])
                for one in (self._at_first, self._now)
            )
            self._latest = block, order[np.isin(order, own[slice(*self._spans[block])])]
        return self._latest[1]


class Start(NamedTuple):
    """Where a pass begins."""

    epoch: int = 0
    step: int = 0
    lanes: int = 0  # 0 is one for each worker


class PassLog:
    """Gives each pass the next epoch, and every worker of a pass the same one.

    A `DataLoader` tells its dataset nothing in the main process, and its workers start at their own
    pace. So each process appends what it does to one file, and all draw the same conclusions.
    """

    def __init__(self, start: Start) -> None:
        file, name = tempfile.mkstemp(prefix="depthgen-passes-")
        os.close(file)
        self._path, self._read_bytes = Path(name), 0
        weakref.finalize(self, _remove, self._path, os.getpid())
        self._next = [start]  # for each call of `set`, where its next pass begins
        self._passes: dict[str, list[Start]] = defaultdict(list)  # by loader
        self._arrivals: Counter[tuple[str, int]] = Counter()
        self._latest: tuple[Start, int] | None = None  # since `set`: a start, and its workers
        self._began_in = 0

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A worker that is being spawned shares the log. Any other copy goes its own way."""
        if get_spawning_popen():
            return super().__reduce_ex__(protocol)
        return PassLog, (self.state()[0],)

    def set(self, start: Start, in_worker: bool = False) -> None:
        """Workers that are made later know of the main process's calls only."""
        self._append([*start, in_worker])

    def begin(self, loader: str = "", worker: int = 0, workers: int = 0) -> Start:
        """Workers that give the same `loader` equally often are in the same pass."""
        # A new worker keeps to the last `set` before it was made, however late it starts.
        is_new = workers and self._began_in != os.getpid()
        self._began_in, mark = os.getpid(), secrets.token_hex(8)
        return self._append([mark, loader, worker, workers, len(self._next) - 1 if is_new else -1])[
            mark
        ]

    def state(self) -> tuple[Start, tuple[Start, int] | None]:
        """Where the next pass begins; and the latest one, with its number of workers."""
        self._catch_up()
        return self._next[-1], self._latest

    def _append(self, event: Any) -> dict[str, Start]:
        with self._path.open("ab", 0) as file:
            file.write(json.dumps(event).encode() + b"\n")
        return self._catch_up()

    def _catch_up(self) -> dict[str, Start]:
        """Returns where each pass that it read of begins."""
        with self._path.open("rb") as file:
            file.seek(self._read_bytes)
            lines, answers = [line for line in file if line.endswith(b"\n")], {}
        self._read_bytes += sum(map(len, lines))
        for event in map(json.loads, lines):
            if isinstance(event[-1], bool):
                self._next[len(self._next) - event[-1] :] = [Start(*event[:-1])]
                self._latest = None
                continue
            mark, loader, worker, workers, under = event
            passes, turn = self._passes[loader], self._arrivals[loader, worker]
            self._arrivals[loader, worker] += 1
            if turn == len(passes):
                passes.append(start := self._next[under])
                self._next[under] = Start(start.epoch + 1, 0, start.lanes)
                if under in (-1, len(self._next) - 1):
                    self._latest = start, workers
            answers[mark] = passes[turn]
        return answers


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:
        path.unlink(missing_ok=True)
