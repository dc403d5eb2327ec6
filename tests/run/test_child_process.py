import os
from contextlib import closing
from dataclasses import replace

from depthgen import Recipe
from depthgen.dataset.writer import Task
from depthgen.run.local import ProcessWorker
from depthgen.run.worker import Job
from depthgen.storage import open_store
from depthgen.synthesis.sampler import Sampler


def test_no_thread_of_a_worker_waits_on_standard_input(toy, tmp_path):
    """On Windows that would hang any import of SciPy."""

    def expand(coefficients):
        assert os.path.samestat(os.fstat(0), os.stat(os.devnull))
        return coefficients

    sampler = Sampler(Recipe(ids=2, expr=1, size=16), replace(toy, expand=expand))
    with closing(ProcessWorker(Job(sampler, open_store(tmp_path)), 1, None)) as worker:
        assert worker.submit(Task(0)).result(120).shard.samples == 24
