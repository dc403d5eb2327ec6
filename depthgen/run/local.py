"""The executor of one machine: threads, and child processes where one cannot feed every core.

A child ends when its standard input closes, so it never outlives a killed parent. It works on
several shards at once, and can be killed and replaced alone. `multiprocessing` and loky do neither.
"""

import os
import pickle
import subprocess
import sys
import threading
import traceback
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import IO, Any, cast

from depthgen._runtime.process import keep_freed_memory
from depthgen.dataset.receipts import Receipt
from depthgen.dataset.writer import Task
from depthgen.errors import DepthgenError, WorkerLostError
from depthgen.render.backends import choose
from depthgen.render.egl.devices import Device
from depthgen.run.worker import THREADS_PER_PROCESS, Job, ThreadWorker, Worker


def _send(pipe: IO[bytes], message: Any) -> None:
    with suppress(OSError, ValueError):  # the reader of the other pipe notices the loss
        pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
        pipe.flush()


class ProcessWorker:
    def __init__(self, job: Job, threads: int, device: Device | None) -> None:
        self.slots = job.slots(threads)
        command = [sys.executable, "-P", "-m", __name__]
        # In a session of its own, so that Ctrl-C reaches only the parent, which stops it.
        self._child = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        self._tasks = cast(IO[bytes], self._child.stdin)
        self._waiting: dict[int, Future[Receipt]] = {}
        self._lock = threading.Lock()
        self._is_lost = False
        self._sender = ThreadPoolExecutor(1)
        self._sender.submit(_send, self._tasks, (sys.path, job.pickled, threads, device))
        threading.Thread(target=self._listen, daemon=True).start()

    def submit(self, task: Task) -> Future[Receipt]:
        future: Future[Receipt] = Future()
        with self._lock:
            if self._is_lost:
                future.set_exception(self._loss())
            else:
                self._waiting[task.number] = future
                self._sender.submit(_send, self._tasks, task)
        return future

    def close(self) -> None:
        self._child.kill()
        self._child.wait()
        self._sender.shutdown()
        with suppress(OSError):
            self._tasks.close()

    def _loss(self) -> WorkerLostError:
        status = self._child.wait()
        hint = ", as when memory runs out; try fewer --workers" if status == -9 else ""
        return WorkerLostError(f"A worker process ended with status {status}{hint}.")

    def _listen(self) -> None:
        with cast(IO[bytes], self._child.stdout) as answers, suppress(EOFError, pickle.PickleError):
            while True:
                number, answer = pickle.load(answers)
                with self._lock:
                    future = self._waiting.pop(number)
                (future.set_result if isinstance(answer, Receipt) else future.set_exception)(answer)
        with self._lock:
            self._is_lost = True
            for future in self._waiting.values():
                future.set_exception(self._loss())


def _serve() -> None:
    keep_freed_memory()
    answers, lock = os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(2, 1)  # what drivers print must not mix with the answers
    # On Windows, loading SciPy's BLAS hangs while another thread waits on standard input.
    tasks = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def answer(number: int, future: Future[Receipt]) -> None:
        error = future.exception()
        if error is not None and not isinstance(error, DepthgenError):
            error = RuntimeError("".join(traceback.format_exception(error)))
        with lock:
            _send(answers, (number, error or future.result()))

    with suppress(EOFError, pickle.UnpicklingError):
        # With the parent's path, it finds the modules that a user's own model comes from.
        sys.path[:], job, threads, device = pickle.load(tasks)
        worker = ThreadWorker(pickle.loads(job), threads, device)
        while True:
            task = pickle.load(tasks)
            worker.submit(task).add_done_callback(partial(answer, task.number))
    os._exit(0)


def divide_cores(cores: int, devices: tuple[Device, ...]) -> list[tuple[int, Device | None]]:
    """Each process's threads and device. Every GPU gets as many processes, and at least one."""
    places: tuple[Device | None, ...] = devices or (None,)
    max_threads = THREADS_PER_PROCESS["egl" if devices else "cpu"]
    count = len(places) * -(-cores // (max_threads * len(places)))
    return [(max((cores + i) // count, 1), places[i % len(places)]) for i in range(count)]


class LocalExecutor:
    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._shares: list[tuple[int, Device | None]] = []
        self._workers: dict[int, Worker] = {}

    def choose_backend(self, wanted: str, software: bool) -> tuple[str, str]:
        choice = choose(wanted, os.environ.get("CUDA_VISIBLE_DEVICES"), software)
        self._shares = divide_cores(self._cores, choice.devices)
        return choice.backend, choice.reason

    def ready(self, job: Job, shards_left: int) -> list[Worker]:
        shares = self._shares[:shards_left]
        for number, share in enumerate(shares):
            if number not in self._workers:
                kind = ProcessWorker if len(shares) > 1 and job.pickled else ThreadWorker
                self._workers[number] = kind(job, *share)
        return list(self._workers.values())

    def dismiss(self, worker: Worker) -> None:
        self._workers = {n: other for n, other in self._workers.items() if other is not worker}
        worker.close()

    def close(self) -> None:
        for worker in list(self._workers.values()):
            self.dismiss(worker)


if __name__ == "__main__":
    _serve()
