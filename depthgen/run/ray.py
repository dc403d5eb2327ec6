"""The executor of a Ray cluster. This is the only module that imports Ray.

It joins a cluster that the user started and never starts one, because a Ray head opens ports on
every interface and contacts outside addresses.
"""

import logging
import os
import secrets
import socket
import time
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from depthgen import __version__
from depthgen._runtime.process import keep_freed_memory
from depthgen.dataset.receipts import Receipt
from depthgen.dataset.writer import Task
from depthgen.errors import BackendError, DepthgenError, WorkerLostError
from depthgen.render.backends import Choice, choose
from depthgen.run.placement import NEW_GPU, Node, Shape, fit, missing
from depthgen.run.worker import Job, ThreadWorker, Worker
from depthgen.storage.store import UNFINISHED, Store

# Read when Ray is imported. Under `uv run` it would upload the working folder, datasets and all.
os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")

try:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
except ModuleNotFoundError as absent:
    raise DepthgenError(
        "--ray and RAY_ADDRESS need Ray, which is not installed. Install depthgen with its cluster"
        ' extra: pip install ".[cluster]" in a clone.'
    ) from absent

log = logging.getLogger("depthgen")

_CONNECT_S, _INSPECT_S, _RECOUNT_S, _CROWDED_S = 10, 300, 2, 30


class _NotSharedError(DepthgenError):
    """A node cannot read the token."""


@dataclass(frozen=True)
class _Token:
    """A file that the driver wrote. A node that cannot read it has a folder of its own."""

    store: Store
    name: str
    version: str

    def check(self) -> None:
        if self.version != __version__:
            raise DepthgenError(
                f"A node has depthgen {__version__}, and the driver {self.version}."
            )
        if self.store.read(self.name, 1) is None:
            raise _NotSharedError(
                f"Node {socket.gethostname()} does not share {self.store} with the driver. Use an"
                " --out that every node mounts at the same path, or a URL such as s3://bucket/name."
            )

    def renew(self) -> bool:
        """On the driver: write it if it is missing. A run that finishes the dataset removes it."""
        return self.store.create(self.name, b"1")


def _inspect(token: _Token, wanted: str, software: bool) -> Choice:
    token.check()
    return choose(wanted, os.environ.get("CUDA_VISIBLE_DEVICES") or None, software)


class _Actor:
    def start(self, job: Job, token: _Token, backend: str, software: bool, threads: int) -> None:
        token.check()
        keep_freed_memory()
        # Ray leaves every GPU visible to a worker that it gave none.
        visible = os.environ.get("CUDA_VISIBLE_DEVICES") if ray.get_gpu_ids() else ""
        devices = choose(backend, visible, software).devices
        self._worker = ThreadWorker(job, threads, next(iter(devices), None))

    def write(self, task: Task) -> Receipt:
        return self._worker.submit(task).result()


def _plain(reference: Any) -> Future[Any]:
    """Ray's future, with depthgen's errors in place of Ray's."""
    plain: Future[Any] = Future()

    def relay(done: Future[Any]) -> None:
        error = done.exception()
        if isinstance(error, ray.exceptions.RayTaskError):
            is_ours = isinstance(error.cause, DepthgenError)
            plain.set_exception(
                error.cause if is_ours else DepthgenError(f"A node failed: {error}")
            )
        elif error is not None:
            plain.set_exception(WorkerLostError(f"A Ray worker was lost ({type(error).__name__})."))
        else:
            plain.set_result(done.result())

    reference.future().add_done_callback(relay)
    return plain


class _RayWorker:
    def __init__(self, actor: Any, shape: Shape, slots: int, started: Future[None]) -> None:
        self._actor, self.shape, self.slots, self.started = actor, shape, slots, started

    def submit(self, task: Task) -> Future[Receipt]:
        return _plain(self._actor.write.remote(task))

    def close(self) -> None:
        ray.kill(self._actor)


def _connect(address: str) -> None:
    try:
        if address != "auto":
            parts = urlsplit(address if "://" in address else f"//{address}")
            if parts.scheme not in ("", "ray") or not parts.port:
                raise ValueError("give the head's HOST:PORT, ray://HOST:PORT or auto")
            # Ray itself would keep trying for many minutes.
            socket.create_connection((parts.hostname, parts.port), _CONNECT_S).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise DepthgenError(f"Cannot join the Ray cluster at {address}: {error}") from error


class RayExecutor:
    """Keeps as many actors as fit, and one more waiting, which makes an autoscaler add a node."""

    def __init__(self, address: str, store: Store, max_cores: int | None) -> None:
        self._owns_connection = not ray.is_initialized()
        if self._owns_connection:
            _connect(address)
        self._token = _Token(store, f"{UNFINISHED}/{secrets.token_hex(8)}.token", __version__)
        self._max_cores = max_cores
        self._backend, self._software = "cpu", False
        self._renewed_at = -float("inf")
        self._job: Any = None
        self._starting: list[_RayWorker] = []
        self._ready: list[_RayWorker] = []
        self._broken: list[_RayWorker] = []  # kept, so that their GPUs are not offered again
        self._counted_at, self._had_workers_at = -float("inf"), time.monotonic()

    def choose_backend(self, wanted: str, software: bool) -> tuple[str, str]:
        """Also checks every node that is up, before anything is rendered."""
        self._token.renew()
        nodes, inspect = self._nodes(), ray.remote(num_cpus=0, max_retries=0)(_inspect)
        asked = [node for node in nodes if node.gpus] or (nodes if wanted == "egl" else [])
        futures = {
            node: _plain(
                inspect.options(
                    scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False)
                ).remote(self._token, wanted if node in asked else "cpu", software)
            )
            for node in nodes
        }
        deadline, choices, problem = time.monotonic() + _INSPECT_S, [], None
        for node, future in futures.items():
            try:
                choice = future.result(max(deadline - time.monotonic(), 0))
                choices += [choice] if node in asked else []
            except BackendError as error:
                problem = error
            except _NotSharedError:
                if not self._token_had_gone():
                    raise
            except (WorkerLostError, TimeoutError):
                log.warning("Ray node %s did not answer.", node.id[:8])
        if problem and not choices:
            raise problem
        if choices:
            best = max(choices, key=lambda one: (one.backend == "egl", not one.is_software))
            # Once one node has a GPU, a node whose own is broken may not draw in software.
            self._backend, self._software = best.backend, best.is_software
            return best.backend, best.reason
        self._backend = "egl" if wanted == "egl" else "cpu"
        return self._backend, "the cluster has no GPU node" if wanted == "auto" else "as asked"

    def ready(self, job: Job, shards_left: int) -> list[Worker]:
        now = time.monotonic()
        if self._job is None:
            if job.pickled is None:
                raise DepthgenError("The face model cannot be pickled, so Ray cannot send it.")
            self._job, self._had_workers_at = ray.put(job), now
        for worker in [worker for worker in self._starting if worker.started.done()]:
            self._admit(worker)
        if self._ready:
            self._had_workers_at = now
        is_crowded = now > self._had_workers_at + _CROWDED_S
        if is_crowded and self._broken:
            self._broken[0].started.result()
        if now > self._counted_at + _RECOUNT_S:
            self._counted_at = now
            needs_gpu = self._backend == "egl" and not self._software
            shapes = fit(self._nodes(), self._backend, needs_gpu, self._max_cores, is_crowded)
            self._start_workers(job, shapes[: shards_left + len(self._broken)])
        return list(self._ready)

    def dismiss(self, worker: Worker) -> None:
        self._ready = [other for other in self._ready if other is not worker]
        worker.close()

    def close(self) -> None:
        for worker in *self._starting, *self._ready, *self._broken:
            worker.close()
        if self._owns_connection:
            ray.shutdown()
        self._token.store.remove(self._token.name)

    def _nodes(self) -> list[Node]:
        alive = [(node["NodeID"], node["Resources"]) for node in ray.nodes() if node["Alive"]]
        nodes = [Node(name, int(has.get("CPU", 0)), int(has.get("GPU", 0))) for name, has in alive]
        return [node for node in nodes if node.cores]

    def _token_had_gone(self) -> bool:
        """Whether another run may have removed it since the nodes that now answer were asked."""
        if self._token.renew():
            self._renewed_at = time.monotonic()
        return time.monotonic() < self._renewed_at + _CROWDED_S

    def _admit(self, worker: _RayWorker) -> None:
        self._starting.remove(worker)
        if worker.shape == NEW_GPU:  # the next count finds its node
            worker.close()
            return
        try:
            worker.started.result()
        except BackendError as error:
            log.warning("Leaving out one worker. %s", error)
            self._broken.append(worker)
        except WorkerLostError as error:
            log.warning("%s", error)
            worker.close()
        except DepthgenError as error:
            worker.close()
            if not (isinstance(error, _NotSharedError) and self._token_had_gone()):
                raise
        else:
            self._ready.append(worker)

    def _start_workers(self, job: Job, shapes: list[Shape]) -> None:
        for worker in [worker for worker in self._starting if worker.shape not in shapes]:
            self._starting.remove(worker)
            worker.close()
        present = (worker.shape for worker in (*self._starting, *self._ready, *self._broken))
        for shape in missing(shapes, present):
            if shape == NEW_GPU and self._starting:  # it would take their GPU
                continue
            slots = job.slots(shape.threads)
            needs: dict[str, Any] = {"num_cpus": shape.threads, "num_gpus": shape.gpus}
            if shape.node and not shape.may_move:
                needs["scheduling_strategy"] = NodeAffinitySchedulingStrategy(
                    shape.node, soft=False
                )
            actor = ray.remote(max_concurrency=slots, **needs)(_Actor).remote()
            started = actor.start.remote(
                self._job, self._token, self._backend, self._software, shape.threads
            )
            self._starting.append(_RayWorker(actor, shape, slots, _plain(started)))
