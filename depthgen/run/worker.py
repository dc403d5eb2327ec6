"""What the scheduler needs from whoever renders shards, and the worker that does it in-process."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from depthgen.dataset.receipts import Receipt
from depthgen.dataset.writer import ShardWriter, Task, batch_shape
from depthgen.render.backends import open_renderer
from depthgen.render.egl.devices import Device
from depthgen.storage.store import Store
from depthgen.synthesis.sampler import Sampler

# Each sample holds the GIL for a moment, so a process stops gaining from more threads than this.
THREADS_PER_PROCESS = {"cpu": 8, "egl": 4}


@dataclass(frozen=True, eq=False)
class Job:
    """All that a worker is sent, once."""

    sampler: Sampler
    store: Store

    @cached_property
    def pickled(self) -> bytes | None:
        """None if it cannot be sent to another process, as when a user's model holds a lock."""
        import cloudpickle

        try:
            return cloudpickle.dumps(self)
        except Exception:  # whatever the model's own parts raise
            return None

    def slots(self, threads: int) -> int:
        """Shards in flight that keep this many threads busy while others are being stored."""
        recipe = self.sampler.recipe
        faces, views = batch_shape(recipe.pixels)
        batches = -(-recipe.faces_per_shard // faces) * -(-recipe.views // views)
        storing = 1 + threads // 4 if self.store.is_remote else 1
        return storing + -(-threads // batches)


class Worker(Protocol):
    slots: int

    def submit(self, task: Task) -> Future[Receipt]:
        """The future fails with `WorkerLostError` if the worker dies."""
        ...

    def close(self) -> None: ...


class Executor(Protocol):
    """Where workers come from: this machine, or a cluster."""

    def choose_backend(self, wanted: str, software: bool) -> tuple[str, str]:
        """The back end that its workers will use, and why. `software` allows software EGL."""
        ...

    def ready(self, job: Job, shards_left: int) -> list[Worker]:
        """The workers that can take tasks now. It starts more where there is room and need."""
        ...

    def dismiss(self, worker: Worker) -> None:
        """Stop a worker that is lost or stuck. Another may take its place."""
        ...

    def close(self) -> None: ...


class ThreadWorker:
    """Every other kind of worker holds one of these."""

    def __init__(self, job: Job, threads: int, device: Device | None) -> None:
        renderer = open_renderer(job.sampler.model.mesh, device)
        # A thread that waits for the GPU uses no core, so there is one more.
        self._writer = ShardWriter(job.sampler, renderer, threads + (device is not None))
        self.slots, self._store = job.slots(threads), job.store
        self._shards = ThreadPoolExecutor(self.slots, "depthgen-shard")

    def submit(self, task: Task) -> Future[Receipt]:
        return self._shards.submit(self._writer.write, task, self._store)

    def close(self) -> None:
        self._writer.close()
        self._shards.shutdown(cancel_futures=True)
