"""A worker in a child process, for machines with more cores or GPUs than one process can feed.

The child ends when its standard input closes, so it never outlives a killed parent. Unlike
`multiprocessing`, this does not run the user's main script again and leaves no helper process.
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

from depthgen.allocator import keep_freed_memory
from depthgen.dataset.receipts import Receipt
from depthgen.dataset.writer import Order
from depthgen.errors import DepthgenError, WorkerLostError
from depthgen.render.egl.devices import Device
from depthgen.run.worker import Job, ThreadWorker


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
        self._orders = cast(IO[bytes], self._child.stdin)
        self._waiting: dict[int, Future[Receipt]] = {}
        self._lock = threading.Lock()
        self._is_lost = False
        self._sender = ThreadPoolExecutor(1)
        self._sender.submit(_send, self._orders, (job, threads, device))
        threading.Thread(target=self._listen, daemon=True).start()

    def submit(self, order: Order) -> Future[Receipt]:
        future: Future[Receipt] = Future()
        with self._lock:
            if self._is_lost:
                future.set_exception(self._loss())
            else:
                self._waiting[order.number] = future
                self._sender.submit(_send, self._orders, order)
        return future

    def close(self) -> None:
        self._child.kill()
        self._child.wait()
        self._sender.shutdown()
        with suppress(OSError):
            self._orders.close()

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

    def answer(number: int, future: Future[Receipt]) -> None:
        error = future.exception()
        if error is not None and not isinstance(error, DepthgenError):
            error = RuntimeError("".join(traceback.format_exception(error)))
        with lock:
            _send(answers, (number, error or future.result()))

    with suppress(EOFError, pickle.UnpicklingError):
        worker = ThreadWorker(*pickle.load(sys.stdin.buffer))
        while True:
            order = pickle.load(sys.stdin.buffer)
            worker.submit(order).add_done_callback(partial(answer, order.number))
    os._exit(0)


if __name__ == "__main__":
    _serve()
