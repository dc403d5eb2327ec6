"""The training loop. Pretraining, fine-tuning and the fusion schemes all run through it."""

import os
import time
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

import torch
from torch import Tensor

import depthgen
from depthgen import DepthgenError
from depthgen.types import Location
from recognition import checkpoint, distributed
from recognition.captures.layouts import Folds
from recognition.checkpoint import Metadata, Position, RunInfo
from recognition.collection import Collection
from recognition.config import Config
from recognition.distributed import World
from recognition.evaluation.protocol import evaluate
from recognition.loading.batches import ShardBatches
from recognition.models.recogniser import Batch, Recogniser
from recognition.provenance import Provenance, shared_people
from recognition.training import centres
from recognition.training.board import Board
from recognition.training.run import Run, announce, fingerprint
from recognition.training.step import Trainer

MAX_PEOPLE = 2_000_000
SAVE_EVERY_S = 60.0
_LOG_EVERY, _VALIDATIONS = 20, 10
_MAX_DEFAULT_WORKERS, _BATCHES_AHEAD = 12, 4

TrainingProgress = Callable[[int, int, str], None]  # samples done, of how many, and a note
Stream = Generator[tuple[Batch, Tensor], None, None]


@dataclass(frozen=True)
class Job:
    out: Location
    config: Config
    data: Collection
    # None of these changes which samples are learned from.
    validation: Folds | None = None
    workers: int | None = None  # loader processes
    progress: TrainingProgress | None = None

    def report(self, done: int, total: int, note: str = "") -> None:
        if self.progress and World.current().is_leader:
            self.progress(done, total, note)


def train(
    network: Recogniser, job: Job, trained_on: list[Provenance], is_new: bool = False
) -> RunInfo:
    """Train or resume. `trained_on` is what the network has learned from so far."""
    config, data, world = job.config, job.data, World.current()
    _check_size(network, job, world)
    if (config.bias_mm or config.open_mouths) and not network.architecture.inputs.is_aligned:
        raise DepthgenError("bias_mm and open_mouths have an effect only on aligned depth.")
    workers = _default_workers(world) if job.workers is None else job.workers
    inputs = network.architecture.inputs
    batches = ShardBatches(
        Folds([data]),
        config.batch_size // world.size,
        inputs=inputs,
        workers=workers,
        dtype=torch.float32 if distributed.device().type == "cpu" else torch.float16,
        seed=config.seed,
    )
    steps = config.epochs * len(batches)
    if config.samples:
        steps = min(steps, -(-config.samples // config.batch_size))
    metadata = Metadata(
        architecture=network.architecture,
        trained_on=[*trained_on, *data.trained(inputs)],
        config=config,
        starting_weights=fingerprint(network) if trained_on else "random",
        ranks=world.size,
        position=Position(step=0, steps=steps, lanes=max(workers, 1)),
    )
    run = Run(job.out, metadata, data)
    if job.validation and (
        shared := shared_people(
            [p for f in job.validation for p in f.tested()], metadata.trained_on
        )
    ):
        announce(
            "%d of the people to validate on are trained on, so rank-1 will be too high.", shared
        )
    with distributed.process_group():
        earlier = run.earlier()
        if not (earlier and earlier.metadata.is_finished):
            trainer = Trainer(network, len(data.classes), config)
            if earlier:
                trainer.restore(earlier)
                metadata.position = earlier.metadata.position
                announce("Resuming at step %d of %d.", metadata.position.step, steps)
                del earlier
            elif not is_new:
                trainer.place_centres(centres.from_network(network, data))
            elif config.centres_from_portraits and centres.with_portraits(data):
                found = centres.from_portraits(
                    data, inputs, network.dimensions(inputs.modalities[0]), config.whitening
                )
                trainer.place_centres(dict.fromkeys(network.scheme.branches, found))
                del found
            _run_steps(trainer, batches, run, job)
            del trainer  # it holds the process group
    return checkpoint.info(run.out)


def _run_steps(trainer: Trainer, batches: ShardBatches, run: Run, job: Job) -> None:
    config, position, world = job.config, run.metadata.position, World.current()

    def save() -> float:
        """Returns when the next is due. A large one is saved less often."""
        began = time.monotonic()
        run.save(trainer.tensors(run.metadata.is_finished))
        return time.monotonic() + SAVE_EVERY_S * max((time.monotonic() - began) / 3, 1)

    any_rank = distributed.vote()
    stream = _stream(batches, position)
    if _loads_beside(trainer, batches):
        stream = _on_half_the_cores(stream)
    with depthgen.deferred_interrupts() as interrupt, closing(stream):
        due = save()
        log = _Log(job, run, trainer) if world.is_leader else None
        job.report(position.step * config.batch_size, position.steps * config.batch_size)
        while not run.metadata.is_finished:
            try:
                batch, labels = next(stream)
            except Exception:
                if not interrupt.is_asked:  # else the same signal has ended the loader's workers
                    raise
            if any_rank(interrupt.is_asked):  # so that all ranks stop at one step
                save()
                raise KeyboardInterrupt
            torch.manual_seed((config.seed * 10**9 + position.step) * world.size + world.rank)
            progress = (position.step + 0.5) / position.steps
            loss, accuracy = trainer.step(batch, labels - batches.classes.start, progress)
            position.step += 1
            if time.monotonic() > due or run.metadata.is_finished:
                due = save()
            if log:
                log.add(loss, accuracy, progress)


def _loads_beside(trainer: Trainer, batches: ShardBatches) -> bool:
    """A compact network gains little from more threads, and costs about what its batches do."""
    kinds = {one.kind for one in trainer.objective.network.architecture.backbones.values()}
    has_cores = trainer.device.type == "cpu" and torch.get_num_threads() > 1
    return kinds == {"compact"} and has_cores and not batches.workers


def _on_half_the_cores(stream: Stream) -> Stream:
    """The next few batches are made while the other half trains."""
    threads = torch.get_num_threads()
    torch.set_num_threads(threads - threads // 2)
    try:
        with closing(stream), ThreadPoolExecutor(1) as pool:
            ahead = deque(pool.submit(next, stream) for _ in range(_BATCHES_AHEAD))
            while True:
                yield ahead.popleft().result()
                ahead.append(pool.submit(next, stream))
    finally:
        torch.set_num_threads(threads)


def _stream(batches: ShardBatches, position: Position) -> Stream:
    """Batches from the position on, without end."""
    batches.set_epoch(*divmod(position.step, len(batches)), position.lanes)
    while True:
        for inputs, labels in batches:
            yield (
                inputs if isinstance(inputs, dict) else {batches.inputs.modalities[0]: inputs},
                labels,
            )


def _check_size(network: Recogniser, job: Job, world: World) -> None:
    people, batch_size = len(job.data.classes), job.config.batch_size
    if batch_size < 2 * world.size:
        raise DepthgenError(
            f"A batch of {batch_size} cannot give each of {world.size} ranks two samples."
        )
    if people < 2 or sum(job.data.block_sizes) < 2 * world.size:
        raise DepthgenError("Training needs at least two people, and two samples for each rank.")
    if people > MAX_PEOPLE:
        raise DepthgenError(f"There are {people:,} people, and training takes {MAX_PEOPLE:,}.")
    # Each class has a centre, two moments, and a gradient or a place to start from.
    needed = 4 * 4 * people * sum(map(network.dimensions, network.trained_branches))
    on = distributed.device()
    if on.type == "cuda":
        memory = torch.cuda.get_device_properties(on).total_memory
    elif hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // world.local_size
    else:
        return
    if needed > memory:
        raise DepthgenError(
            f"The classes of {people:,} people need {needed / 1e9:.0f} GB, and this device has"
            f" {memory / 1e9:.0f} GB. Train on fewer people."
        )


def _default_workers(world: World) -> int:
    """On a CPU this process's own threads load, between the steps or beside them."""
    return 0 if distributed.device().type == "cpu" else min(world.cores - 1, _MAX_DEFAULT_WORKERS)


class _Log:
    """Averages the metrics and validates, for TensorBoard and the progress bar."""

    def __init__(self, job: Job, run: Run, trainer: Trainer) -> None:
        self._job, self._position, self._trainer = job, run.metadata.position, trainer
        self._board, self._seen = Board(run.out, self._position.step + 1), list[Tensor]()

    def add(self, loss: Tensor, accuracy: Tensor, progress: float) -> None:
        job, step, steps = self._job, self._position.step, self._position.steps
        self._seen.append(torch.stack([loss, accuracy]))
        if step % _LOG_EVERY == 0 or step == steps:
            mean_loss, mean_accuracy = torch.stack(self._seen).mean(0).tolist()
            self._seen.clear()
            rate = self._trainer.learning_rate(progress)
            self._board.add(
                step,
                {
                    "train/loss": mean_loss,
                    "train/accuracy": mean_accuracy,
                    "train/learning_rate": rate,
                },
            )
            note = f"loss {mean_loss:.2f}, accuracy {mean_accuracy:.0%}"
            job.report(step * job.config.batch_size, steps * job.config.batch_size, note)
        if job.validation and step * _VALIDATIONS // steps > (step - 1) * _VALIDATIONS // steps:
            rank1 = evaluate(self._trainer.objective.network.eval(), job.validation).rank1
            self._board.add(step, {"validation/rank1": rank1})
            announce("Step %d of %d: validation rank-1 %.1f%%.", step, steps, 100 * rank1)
