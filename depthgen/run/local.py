"""The crew of one machine."""

import os

from depthgen.render.backends import choose
from depthgen.render.egl.devices import Device
from depthgen.run.process import ProcessWorker
from depthgen.run.worker import THREADS_PER_PROCESS, Job, ThreadWorker, Worker


def share_out(cores: int, devices: tuple[Device, ...]) -> list[tuple[int, Device | None]]:
    """Each process's threads and device. Every GPU gets as many processes, and at least one."""
    places: tuple[Device | None, ...] = devices or (None,)
    most_threads = THREADS_PER_PROCESS["egl" if devices else "cpu"]
    count = len(places) * -(-cores // (most_threads * len(places)))
    return [(max((cores + i) // count, 1), places[i % len(places)]) for i in range(count)]


class LocalCrew:
    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._posts: list[tuple[int, Device | None]] = []
        self._workers: dict[int, Worker] = {}

    def choose_backend(self, wanted: str) -> tuple[str, str]:
        choice = choose(wanted, os.environ.get("CUDA_VISIBLE_DEVICES"))
        self._posts = share_out(self._cores, choice.devices)
        return choice.backend, choice.reason

    def ready(self, job: Job, shards_left: int) -> list[Worker]:
        posts = self._posts[:shards_left]
        for number, post in enumerate(posts):
            if number not in self._workers:
                kind = ThreadWorker if len(posts) == 1 else ProcessWorker
                self._workers[number] = kind(job, *post)
        return list(self._workers.values())

    def dismiss(self, worker: Worker) -> None:
        self._workers = {n: other for n, other in self._workers.items() if other is not worker}
        worker.close()

    def close(self) -> None:
        for worker in list(self._workers.values()):
            self.dismiss(worker)
