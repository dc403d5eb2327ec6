"""Hands orders to a crew until all are done, through lost workers and storage errors."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass

from depthgen.dataset.receipts import Receipt
from depthgen.dataset.writer import Order
from depthgen.errors import DepthgenError, StorageError, WorkerLostError
from depthgen.interrupts import deferred_interrupts
from depthgen.run.worker import Crew, Job, ThreadWorker, Worker

log = logging.getLogger("depthgen")


@dataclass(frozen=True)
class Patience:
    """No wait is unbounded: a node whose link is cut can look alive for many minutes."""

    attempts: int = 5
    first_pause_s: float = 0.25  # before a shard's second attempt; it doubles after that
    first_shard_s: float = 1800.0
    shard_s: float = 60.0  # or ten times the slowest so far, if that is longer
    no_worker_s: float = 900.0
    tick_s: float = 0.1


@dataclass(frozen=True)
class _Attempt:
    order: Order
    worker: Worker
    started: float


class Scheduler:
    def __init__(self, crew: Crew, job: Job, patience: Patience | None = None) -> None:
        self._crew, self._job, self._patience = crew, job, patience or Patience()
        self._queue: deque[Order] = deque()
        self._paused: dict[Order, float] = {}
        self._running: dict[Future[Receipt], _Attempt] = {}
        self._failures: Counter[int] = Counter()
        self._slowest_s: float | None = None
        self._last = 0

    def run(self, orders: Iterable[Order], on_done: Callable[[Order, Receipt], None]) -> None:
        self._queue.extend(orders)
        self._last = max((order.number for order in self._queue), default=0)
        last_busy = time.monotonic()
        with deferred_interrupts() as stop_if_asked:
            while self._queue or self._paused or self._running:
                stop_if_asked()
                self._hand_out()
                if self._running:
                    done, _ = wait(self._running, self._patience.tick_s, FIRST_COMPLETED)
                    for future in done:
                        self._collect(future, on_done)
                    self._give_up_on_the_overdue()
                    last_busy = time.monotonic()
                else:
                    self._idle(last_busy)

    def _idle(self, since: float) -> None:
        if time.monotonic() > since + self._patience.no_worker_s:
            raise WorkerLostError(
                f"No worker became free in {self._patience.no_worker_s:.0f} s. Check that the"
                " cluster has idle cores, then repeat the command to resume."
            )
        time.sleep(self._patience.tick_s)

    def _hand_out(self) -> None:
        now = time.monotonic()
        for order in [order for order, until in self._paused.items() if until <= now]:
            del self._paused[order]
            self._queue.appendleft(order)
        loads = Counter(attempt.worker for attempt in self._running.values())
        workers = self._crew.ready(self._job, len(self._queue) + len(self._running))
        # Level by level, so that no worker gets a second shard while another has none.
        free = [(level, w) for w in workers for level in range(loads[w], w.slots)]
        for _, worker in sorted(free, key=lambda slot: slot[0])[: len(self._queue)]:
            order = self._queue.popleft()
            self._running[worker.submit(order)] = _Attempt(order, worker, time.monotonic())

    def _collect(self, future: Future[Receipt], on_done: Callable[[Order, Receipt], None]) -> None:
        if future not in self._running:  # its worker was dismissed a moment ago
            return
        attempt = self._running[future]
        try:
            receipt = future.result()
        except WorkerLostError as error:
            self._dismiss(attempt.worker, error)
        except StorageError as error:
            self._retry(future, error)
        else:
            del self._running[future]
            if attempt.order.number < self._last:  # the last shard may be far smaller
                self._slowest_s = max(self._slowest_s or 0, time.monotonic() - attempt.started)
            on_done(attempt.order, receipt)

    def _give_up_on_the_overdue(self) -> None:
        allowed = self._patience.first_shard_s
        if self._slowest_s is not None:
            allowed = max(self._patience.shard_s, 10 * self._slowest_s)
        for future, attempt in list(self._running.items()):
            limit = allowed * 2 ** self._failures[attempt.order.number]
            is_overdue = time.monotonic() > attempt.started + limit and not future.done()
            # A thread of this very process cannot be stopped, and cannot be cut off either.
            if (
                is_overdue
                and future in self._running
                and not isinstance(attempt.worker, ThreadWorker)
            ):
                self._dismiss(
                    attempt.worker, WorkerLostError(f"A worker was silent for {limit:.0f} s.")
                )

    def _dismiss(self, worker: Worker, error: DepthgenError) -> None:
        self._crew.dismiss(worker)
        for future in [f for f, attempt in self._running.items() if attempt.worker is worker]:
            self._retry(future, error)

    def _retry(self, future: Future[Receipt], error: DepthgenError) -> None:
        order = self._running.pop(future).order
        self._failures[order.number] += 1
        failures = self._failures[order.number]
        if failures >= self._patience.attempts:
            raise type(error)(f"{error} Finished shards are kept: repeat the command to resume.")
        if failures == 1:
            log.warning("Trying shard %d again. %s", order.number, error)
        pause = self._patience.first_pause_s * 2 ** (failures - 1)
        self._paused[order] = time.monotonic() + pause
