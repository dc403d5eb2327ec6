import random
from collections import Counter
from concurrent.futures import Future

import pytest

from depthgen.dataset.writer import Task
from depthgen.errors import DepthgenError, StorageError, WorkerLostError
from depthgen.render.egl.devices import Device
from depthgen.run.local import divide_cores
from depthgen.run.placement import NEW_GPU, Node, Shape, fit, missing
from depthgen.run.scheduler import Scheduler, Timeouts

BRISK = Timeouts(first_pause_s=0, first_shard_s=0.05, shard_s=0.05, no_worker_s=0.05, tick_s=0.001)


class Scripted:
    """An executor, and its one worker, that meets each task with the next outcome of a script."""

    slots = 2

    def __init__(self, *script):
        self.script, self.tasks, self.dismissed = list(script), [], 0

    def submit(self, task):
        self.tasks.append(task.number)
        future, outcome = Future(), self.script.pop(0) if self.script else "done"
        if outcome != "silence":
            (future.set_result if outcome == "done" else future.set_exception)(outcome)
        return future

    def ready(self, job, shards_left):
        return [self]

    def dismiss(self, worker):
        self.dismissed += 1

    def run(self, count):
        done = []
        Scheduler(self, None, BRISK).run(
            map(Task, range(count)), lambda o, _: done.append(o.number)
        )
        return sorted(done)


def test_lost_workers_silence_and_storage_errors_are_retried():
    executor = Scripted(StorageError("503"), "done", WorkerLostError("gone"), "done", "silence")
    assert executor.run(6) == list(range(6))
    assert executor.dismissed == 2


def test_bad_input_is_not_retried_and_little_was_in_flight():
    executor = Scripted(DepthgenError("blank"), "silence")
    with pytest.raises(DepthgenError, match="blank"):
        executor.run(1000)
    assert executor.tasks == [0, 1]


@pytest.mark.parametrize("outcome", [StorageError("full"), WorkerLostError("gone"), "silence"])
def test_retrying_ends(outcome):
    executor = Scripted(*[outcome] * 99)
    with pytest.raises(DepthgenError, match="repeat the command"):
        executor.run(1)
    assert executor.tasks == [0] * 5


def test_waiting_for_a_worker_ends():
    executor = Scripted()
    executor.ready = lambda *_: []
    with pytest.raises(DepthgenError, match="No worker became free"):
        executor.run(1)


def test_a_machine_uses_every_core_and_every_gpu():
    cards = tuple(map(Device, range(3)))
    assert divide_cores(8, ()) == [(8, None)]
    assert sorted(threads for threads, _ in divide_cores(20, ())) == [6, 7, 7]
    assert divide_cores(2, cards) == [(1, card) for card in cards]
    assert divide_cores(24, cards) == [(4, card) for card in cards * 2]


@pytest.mark.parametrize(
    ("nodes", "backend", "cap", "expected"),
    [
        ([(32, 0), (32, 0)], "cpu", None, {Shape(8): 9}),
        ([(6, 0), (6, 0)], "cpu", None, {Shape(6): 3}),
        ([(1, 0), (1, 0)], "cpu", None, {Shape(1): 3}),
        ([(32, 0)], "cpu", 12, {Shape(6): 2}),
        ([(64, 0), (16, 1)], "egl", None, {Shape(4, 0.25, "1"): 4, NEW_GPU: 1}),
        ([(96, 8)], "egl", None, {Shape(4, 0.3333, "0"): 24, NEW_GPU: 1}),
        ([(96, 8)], "egl", 32, {Shape(4, 1, "0"): 8}),
        ([(32, 8), (64, 1)], "egl", 96, {Shape(4, 1, "0"): 8, Shape(4, 0.0625, "1"): 16}),
        ([], "cpu", None, {Shape(1): 1}),
        ([], "egl", None, {NEW_GPU: 1}),
        ([(2, 0)], "egl", 64, {NEW_GPU: 1}),
    ],
)
def test_a_cluster_is_cut_into_workers_that_fill_it(nodes, backend, cap, expected):
    nodes = [Node(str(number), *node) for number, node in enumerate(nodes)]
    assert Counter(fit(nodes, backend, backend == "egl", cap, is_crowded=False)) == expected


def test_packing_workers_as_ray_does_uses_every_gpu_and_overfills_nothing():
    rng = random.Random(0)
    for _ in range(300):
        nodes = [Node(str(n), rng.randint(8, 200), rng.randint(1, 8)) for n in range(3)]
        shapes = fit(nodes, "egl", True, None, is_crowded=False)
        for node in nodes:
            own, cards = [shape for shape in shapes if shape.node == node.id], [0.0] * node.gpus
            for shape in own:
                card = next(n for n, used in enumerate(cards) if used + shape.gpus < 1 + 1e-9)
                cards[card] += shape.gpus
            assert all(cards)
            assert sum(shape.threads for shape in own) <= node.cores
        lost = shapes.pop(rng.randrange(len(shapes)))
        assert missing([lost, *shapes], shapes) == [lost]


def test_on_a_crowded_cluster_the_smallest_worker_takes_any_free_gpu():
    nodes = [Node("busy", 16, 1), Node("free", 16, 1)]
    assert fit(nodes, "egl", True, 1, is_crowded=True) == [Shape(1, 1, "busy", may_move=True)]
