"""Training batches, from a rendered dataset or from real captures."""

import operator
import os
import signal
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

import depthgen
from depthgen import DepthgenError, Preparation
from depthgen.portable import Streams
from depthgen.types import Int64Array
from recognition.captures.layouts import Data, is_rendered, open_data
from recognition.collection import Collection, Decoder
from recognition.config import DataConfig, Inputs
from recognition.distributed import World
from recognition.loading import shared_memory
from recognition.loading.order import PassLog, Share, Start, batch_bounds
from recognition.models.recogniser import input_shapes, prepare_batch

LabelledBatch = tuple[Any, Tensor]  # a tensor, or with two modalities a dict of them
_GRACE_S = 3


class _Part(NamedTuple):
    """A few samples of one block."""

    member: Collection
    decode: Decoder
    places: Int64Array
    rows: slice  # of the batch


def load(part: _Part, streams: Streams, inputs: Inputs, out: Mapping[str, Tensor]) -> Int64Array:
    """Decode, simulate and prepare some samples into `out`. Returns their labels."""
    decoded = part.decode(part.places)
    frames = part.member.captured(decoded, streams)
    if all(tensor.dtype == torch.float32 for tensor in out.values()):
        prepare_batch(frames, inputs, {name: tensor.numpy() for name, tensor in out.items()})
    else:
        for name, tensor in prepare_batch(frames, inputs).items():
            out[name].copy_(tensor)
    return decoded.labels


class ShardBatches(IterableDataset[LabelledBatch]):
    """`(inputs, labels)` batches, to iterate over or to give to `DataLoader(..., batch_size=None)`.

    `data` is a dataset's folder or URL, a `Recipe` or recipe file, which is rendered on the fly, or
    real captures. A list of datasets is mixed within each batch.
    By default the inputs are (B, 4, 128, 128) prepared depth. The labels are in
    `classes`. Naming a sensor also turns on `clutter`. Other keywords are those of `DataConfig`.
    Each pass is the next epoch. With `workers`, it starts loader processes of its own.
    `dtype=torch.float16` halves what they send, and rounds by less than the shards do.
    """

    def __init__(
        self,
        data: Data,
        batch_size: int = 384,
        sensor: str | None = None,
        *,
        inputs: Inputs | Preparation | None = None,
        workers: int = 0,
        dtype: torch.dtype = torch.float32,
        **settings: Any,
    ) -> None:
        if batch_size < 1 or workers < 0:
            raise DepthgenError("batch_size should be at least 1, and workers at least 0.")
        if dtype not in (torch.float32, torch.float16):
            raise DepthgenError(
                f"dtype is {dtype!r}. Give torch.float32 or torch.float16, which keep depth's"
                " precision."
            )
        self.dtype = dtype
        config = DataConfig.gather(
            None, settings | {"sensor": sensor or ("none" if is_rendered(data) else None)}
        )
        self.inputs = (
            inputs if isinstance(inputs, Inputs) else Inputs(depth=inputs or Preparation())
        )
        self._data = open_data([data], config, (), self.inputs.modalities)[0][0]
        self._data.trained(self.inputs)
        self.batch_size, self.seed, self.workers = batch_size, config.seed, workers
        self.classes, self.capture = self._data.classes, self._data.capture
        self.samples, self._world = sum(self._data.block_sizes), World.current()
        self._steps = len(self._bounds(1))
        self._log = PassLog(Start())
        self._position = Start()  # of the next batch that this process will serve
        self._resumed: Start | None = None

    def __len__(self) -> int:
        """Batches in a whole epoch, which is the same on every rank."""
        return self._steps

    def set_epoch(self, epoch: int, step: int = 0, lanes: int = 0) -> None:
        """Make the next pass this epoch, less its first `step` batches. One under way goes on.

        The order of the batches depends on `lanes`, which is by default the number of workers. To
        resume with another number of workers, pass the old one.
        """
        start = Start(*map(operator.index, (epoch, step, lanes)))
        if min(start) < 0 or step > len(self):
            raise DepthgenError(
                f"There is no epoch {epoch} with a step {step}: an epoch has {len(self)}."
            )
        self._log.set(start, in_worker=get_worker_info() is not None)

    def state_dict(self, steps: int | None = None) -> dict[str, int]:
        """Where the latest pass has got to, for `load_state_dict`.

        Through the workers of your own `DataLoader` it cannot see that, so give the number of
        `steps` that you have taken in the pass.
        """
        position, latest = self._log.state()
        if get_worker_info():  # torchdata's StatefulDataLoader asks each worker
            return self._identity() | self._position._asdict()
        if latest:
            start, workers = latest
            if steps is None and workers:
                raise DepthgenError(
                    "The batches went through a DataLoader's workers, which run ahead. Give"
                    " state_dict the steps taken in this pass, or use ShardBatches(workers=N)."
                )
            step = self._position.step if steps is None else start.step + steps
            if step < len(self):
                position = Start(start.epoch, step, start.lanes or workers or self.workers or 1)
        return self._identity() | position._asdict()

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Make the next pass carry on from that state, with any number of workers."""
        for key, now in self._identity().items():
            if state.get(key) != now:
                raise DepthgenError(
                    f"The state is from a loader with {key} {state.get(key)}, not {now}."
                )
        start = Start(*(state[key] for key in Start._fields))
        if get_worker_info():
            self._resumed, start = start, Start(start.epoch + 1, 0, start.lanes)
        self.set_epoch(*start)

    def __iter__(self) -> Iterator[LabelledBatch]:
        if info := get_worker_info():
            workers = info.num_workers
            if not (start := self._resumed):
                start = self._log.begin(f"{info.seed - info.id} {workers}", info.id, workers)
                start = start._replace(step=start.step + info.id)
            self._resumed, self._position = None, start
            return self._counted(self._serve(start, workers), workers)
        start = self._position = self._log.begin()
        if not self.workers:
            return self._counted(self._serve(start, 1), 1)
        pinned = torch.cuda.is_available()
        # With a generator of its own, it leaves the caller's random numbers alone.
        loader = DataLoader(
            _Pass(self, start),
            None,
            num_workers=self.workers,
            pin_memory=pinned,
            worker_init_fn=_outlast_signals,
            generator=torch.Generator(),
        )
        return self._counted(iter(loader), 1)

    def _counted(self, batches: Iterator[LabelledBatch], stride: int) -> Iterator[LabelledBatch]:
        for batch in batches:
            self._position = self._position._replace(step=self._position.step + stride)
            yield batch

    def _identity(self) -> dict[str, int]:
        return {
            "samples": self.samples,
            "batch_size": self.batch_size,
            "seed": self.seed,
            "ranks": self._world.size,
        }

    def _bounds(self, lanes: int) -> Int64Array:
        return batch_bounds(
            self.samples, self.batch_size, self._world.rank, self._world.size, lanes
        )

    def _serve(self, start: Start, stride: int) -> Iterator[LabelledBatch]:
        """Every `stride`th batch of the epoch, from the start's."""
        threads = torch.get_num_threads()
        allocate: shared_memory.Allocator = shared_memory.private
        if get_worker_info():
            depthgen.keep_freed_memory()
            threads, allocate = 1, shared_memory.for_a_worker()
        data, lanes, root = self._data, start.lanes or stride, Streams.seeded(self.seed)
        bounds, streams = self._bounds(lanes), root.child("epoch", start.epoch)
        members, sizes = data.members, [sum(member.block_sizes) for member in data.members]
        reader = ThreadPoolExecutor(1)
        held: dict[tuple[int, int], dict[int, Future[Decoder]]] = defaultdict(dict)

        def stretch(which: int, first: int, last: int) -> tuple[int, int]:
            start, end = (depthgen.interleave(sizes, int(at))[which] for at in (first, last))
            return start, end

        @lru_cache(None)
        def share(which: int, lane: int) -> Share:
            own, order = bounds[lane::lanes], root.child("dataset", which) if which else root
            ends = stretch(which, own[0, 0], own[-1, 1])
            return Share(members[which].block_sizes, order, start.epoch, *ends)

        def opened(which: int, lane: int, block: int) -> Decoder:
            """Each lane holds one block of each dataset, and opens its next meanwhile.

            A `DataLoader` takes from its workers in turn, so one that waited would stall them all.
            """
            member, own = members[which], held[which, lane]
            if not own or next(iter(own)) != block:
                early = own.get(block)
                own.clear()
                own[block] = early or reader.submit(member.open_block, block, self.inputs, threads)
                if (then := share(which, lane).after(block)) is not None:
                    own[then] = reader.submit(member.open_block, then, self.inputs, threads)
            return own[block].result()

        def parts(step: int) -> Iterator[_Part]:
            row = 0
            for which, member in enumerate(members):
                for block, places in share(which, step % lanes).take(
                    *stretch(which, *bounds[step])
                ):
                    decode = opened(which, step % lanes, block)
                    rounds = -(-len(places) // (threads * member.frames_at_once))
                    for few in np.array_split(places, min(rounds * threads, len(places))):
                        yield _Part(member, decode, few, slice(row, row := row + len(few)))

        def fill(part: _Part) -> Int64Array:
            out = {name: buffer.own[part.rows] for name, buffer in buffers.items()}
            return load(part, streams, self.inputs, out)

        with reader, ThreadPoolExecutor(threads) as pool:
            for step in range(start.step, len(self), stride):
                shapes = input_shapes(self.inputs, int(np.ptp(bounds[step])))
                buffers = {name: allocate(shape, self.dtype) for name, shape in shapes.items()}
                labels = np.concatenate(list((pool.map if threads > 1 else map)(fill, parts(step))))
                tensors = {name: buffer.tensor for name, buffer in buffers.items()}
                yield (
                    tensors if len(tensors) > 1 else tensors.popitem()[1],
                    torch.from_numpy(labels),
                )


class _Pass(IterableDataset[LabelledBatch]):
    """One pass whose start is settled, for the workers that `ShardBatches` starts itself."""

    def __init__(self, batches: ShardBatches, start: Start) -> None:
        self._batches, self._start = batches, start

    def __iter__(self) -> Iterator[LabelledBatch]:
        info = get_worker_info()
        assert info is not None
        start = self._start._replace(step=self._start.step + info.id)
        return self._batches._serve(start, info.num_workers)


def _outlast_signals(worker: int) -> None:
    """Slurm and Ctrl-C signal the workers too. If one died of it, torch would end the step."""

    def leave_soon(*_: object) -> None:
        timer = threading.Timer(_GRACE_S, os._exit, [0])
        timer.daemon = True
        timer.start()

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, leave_soon)
