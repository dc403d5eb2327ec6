"""The whole job: check, render what is missing, and write the manifest."""

import logging
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from depthgen._runtime.cores import usable_cores
from depthgen._runtime.text import show_bytes
from depthgen.dataset import resume
from depthgen.dataset.manifest import Manifest, Plan, find_plan, read_manifest
from depthgen.dataset.receipts import Receipt
from depthgen.dataset.writer import Task
from depthgen.errors import DepthgenError, redact
from depthgen.faces.load import load_model
from depthgen.faces.model import FaceModel
from depthgen.render.backends import choose
from depthgen.render.egl.devices import is_software
from depthgen.run import estimate
from depthgen.run.local import LocalExecutor
from depthgen.run.options import RunOptions
from depthgen.run.scheduler import Scheduler
from depthgen.run.worker import Executor, Job
from depthgen.storage import open_store
from depthgen.storage.store import BOOKKEEPING, Store
from depthgen.synthesis.recipe import Recipe
from depthgen.synthesis.sampler import Sampler
from depthgen.types import Location, Progress

log = logging.getLogger("depthgen")


def render_dataset(
    recipe: Recipe | Manifest,
    out: Location = "dataset",
    model: FaceModel | Location | None = None,
    options: RunOptions | None = None,
    progress: Progress | None = None,
) -> Manifest | None:
    """Render or resume a dataset. Returns None only if `options.shards` leaves some undone.

    Given a manifest, it rebuilds that dataset and checks each shard against it.
    """
    original, recipe = (recipe, recipe.recipe) if isinstance(recipe, Manifest) else (None, recipe)
    job = _job(recipe, out, model)
    recipe, options = job.sampler.recipe, _fitting_options(original, job, options or RunOptions())
    store, numbers = job.store, options.shard_numbers(recipe.shards)
    plan = resume.existing_plan(store, job.sampler, options.backend)
    tasks = resume.missing_shards(store, numbers) if plan else list(map(Task, numbers))
    if plan is None and not tasks:
        log.info("The shards end at %d, before this range.", recipe.shards - 1)
        return None
    _check_space(job, tasks)
    written: dict[int, Receipt] = {}
    if tasks:
        with _executor(store, plan, options) as (executor, backend):
            if plan is None:
                resume.claim(store, job.sampler, backend)
                tasks = resume.missing_shards(store, numbers)
            if len(tasks) < len(numbers):
                log.info(
                    "Resuming: %d of %d shards are done.", len(numbers) - len(tasks), len(numbers)
                )
            written = _run(executor, job, resume.held_to(original, tasks), progress)
    manifest = resume.finish(store, written)
    if manifest is None and options.shards is None:
        raise DepthgenError(f"Some shards have vanished from {store}. Repeat the command.")
    if manifest and original and not original.tolerance:
        for shard, wanted in zip(manifest.shards, original.shards, strict=True):
            if shard.content_sha256 != wanted.content_sha256:
                raise DepthgenError(
                    f"{store}/{shard.name} has other pixels than the manifest records."
                )
        if len(numbers) == recipe.shards:  # the others' bytes were not read
            log.info("Every shard has the content that the manifest records.")
    return manifest


def _fitting_options(original: Manifest | None, job: Job, options: RunOptions) -> RunOptions:
    if job.sampler.model.people:
        if options.backend == "egl":
            raise DepthgenError("A folder of meshes is rendered on the CPU; leave out --backend.")
        options = replace(options, backend="cpu")
    if original is None:
        return options
    original.check_model(job.sampler.model.info, "The manifest's dataset")
    if original.tolerance:
        log.info(
            "The manifest is from a GPU, so its hashes cannot be checked. Expect %.1f%% of covered"
            " pixels within %d depth step of it.",
            100 * original.tolerance.share_of_covered_pixels,
            original.tolerance.depth_steps,
        )
        return options
    if options.backend == "egl":
        raise DepthgenError(
            "Only the cpu back end rebuilds this manifest exactly; leave out --backend."
        )
    return replace(options, backend="cpu")


def repair(
    dataset: Location,
    numbers: list[int],
    model: FaceModel | Location | None = None,
    progress: Progress | None = None,
) -> None:
    """Render these shards of a finished dataset again."""
    manifest = read_manifest(open_store(dataset))
    job = _job(manifest.recipe, dataset, model)
    manifest.check_model(job.sampler.model.info, job.store)
    try:
        with _executor(job.store, manifest, RunOptions()) as (executor, _):
            written = _run(executor, job, resume.repair_tasks(manifest, numbers), progress)
        resume.finish(job.store, written)
    finally:
        job.store.tidy(BOOKKEEPING)


def dry_run(
    recipe: Recipe | Manifest,
    out: Location = "dataset",
    model: FaceModel | Location | None = None,
    options: RunOptions | None = None,
) -> estimate.Estimate:
    """What is left to render, and how long this machine would take. It writes nothing."""
    original, recipe = (recipe, recipe.recipe) if isinstance(recipe, Manifest) else (None, recipe)
    job = _job(recipe, out, model)
    recipe, options = job.sampler.recipe, _fitting_options(original, job, options or RunOptions())
    plan = resume.existing_plan(job.store, job.sampler, options.backend)
    numbers = options.shard_numbers(recipe.shards)
    tasks = resume.missing_shards(job.store, numbers, False) if plan else list(map(Task, numbers))
    samples, cores = _samples(recipe, tasks), options.workers or usable_cores()
    choice = choose(
        plan.backend if plan else options.backend, os.environ.get("CUDA_VISIBLE_DEVICES")
    )
    size, free = round(samples * estimate.bytes_per_sample(job.sampler)), job.store.free_bytes()
    rate = estimate.images_per_second(job.sampler, choice, min(cores, usable_cores()))
    return estimate.Estimate(
        model=job.sampler.model.info.name,
        backend=choice.backend,
        samples=samples,
        shards=len(tasks),
        bytes=size,
        free_bytes=free,
        fits=free is None or size <= free,
        workers=cores,
        images_per_second=round(rate, 1),
        seconds=round(samples / rate, 1),
    )


def _job(recipe: Recipe, out: Location, source: FaceModel | Location | None) -> Job:
    if os.fspath(out).startswith("hf://"):
        raise DepthgenError(
            "The hub allows too few commits an hour to be rendered to. Render to a folder, and then"
            " run `depthgen publish FOLDER hf://datasets/OWNER/NAME`."
        )
    store = open_store(out)
    model = load_model(source)
    job = Job(Sampler(recipe, model), store)
    log.info(
        "Model: %s, %s vertices. Licence: %s.",
        model.info.name,
        f"{len(model.mesh.mean):,}",
        model.info.licence,
    )
    return job


def _samples(recipe: Recipe, tasks: list[Task]) -> int:
    return sum(recipe.samples_in_shard(task.number) for task in tasks)


def _check_space(job: Job, tasks: list[Task]) -> None:
    samples, free = _samples(job.sampler.recipe, tasks), job.store.free_bytes()
    if free is None or samples * estimate.max_bytes_per_sample(job.sampler) <= free:
        return
    needed = samples * estimate.bytes_per_sample(job.sampler)
    if needed > free:
        raise DepthgenError(
            f"{samples:,} samples need about {show_bytes(needed)}, and the disk of {job.store} has"
            f" {show_bytes(free)} of free space. Free some, ask for fewer, or choose another --out."
        )


@contextmanager
def _executor(
    store: Store, plan: Plan | None, options: RunOptions
) -> Iterator[tuple[Executor, str]]:
    wanted = plan.backend if plan else options.backend
    executor: Executor
    # A dataset that a GPU began is never carried on in software.
    renderers = resume.renderers_so_far(store, plan) if plan and wanted == "egl" else []
    software = all(map(is_software, renderers)) if renderers else options.backend == "egl"
    if options.ray:
        origin = ", from RAY_ADDRESS" if options.ray == os.environ.get("RAY_ADDRESS") else ""
        log.info("Ray cluster: %s%s.", redact(options.ray), origin)
        from depthgen.run.ray import RayExecutor

        executor = RayExecutor(options.ray, store, options.workers)
    else:
        executor = LocalExecutor(options.workers or usable_cores())
    try:
        with closing(executor):
            backend, reason = executor.choose_backend(wanted, software)
            is_kept = plan is not None and options.backend == "auto" and backend == "cpu"
            log.info(
                "Back end: %s (%s).", backend, "the dataset was begun on it" if is_kept else reason
            )
            yield executor, backend
    except DepthgenError:
        with suppress(DepthgenError):
            if find_plan(store) is None:
                store.tidy()
        raise


def _run(
    executor: Executor, job: Job, tasks: list[Task], progress: Progress | None
) -> dict[int, Receipt]:
    """Returns the receipts of the shards that replaced damaged ones."""
    report = progress or (lambda done, total: None)
    done, total, replaced = 0, _samples(job.sampler.recipe, tasks), {}

    def on_done(task: Task, receipt: Receipt) -> None:
        nonlocal done
        done += receipt.shard.samples
        report(done, total)
        if task.overwrite:
            replaced[task.number] = receipt

    report(done, total)
    Scheduler(executor, job).run(tasks, on_done)
    return replaced
