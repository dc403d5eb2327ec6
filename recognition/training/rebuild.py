"""Trains a finder and a recogniser from one file, as the weights that come with depthgen were."""

from typing import Any

from pydantic import Field

import depthgen
from depthgen import Recipe, Settings, Template
from depthgen.types import Location
from recognition import checkpoint
from recognition.checkpoint import NETWORK, RunInfo
from recognition.config import Config
from recognition.inference.impostors import among_rendered
from recognition.training.finder import train_finder
from recognition.training.jobs import pretrain
from recognition.training.loop import TrainingProgress
from recognition.training.run import announce


class Faces(Settings):
    model: str
    recipe: Recipe


class Plan(Settings):
    finder_scenes: int = Field(ge=64, le=10_000_000, description="Rendered for the finder")
    finder_samples: int = Field(ge=1, description="Windows that its judge learns from")
    faces: tuple[Faces, ...] = Field(min_length=1, description="The finder has these models too")
    training: dict[str, Any] = Field(description="The keys of `Config`")


def rebuild(
    plan: Location,
    out: Location,
    *,
    workers: int | None = None,
    progress: TrainingProgress | None = None,
) -> RunInfo:
    """`out` becomes a run with 16-bit weights, and gets a folder `finder`. It resumes."""
    wanted, folder = (
        Plan.checked(**depthgen.read_toml(plan, Plan.model_fields)),
        depthgen.local_path(out),
    )
    config = Config.gather(None, wanted.training)
    if checkpoint.find(folder, with_tensors=False) and not (folder / "training").is_dir():
        raise depthgen.DepthgenError(f"{folder} holds another run. Choose another --out.")
    models = {one.model: depthgen.load_model(one.model) for one in wanted.faces}
    if (folder / "finder" / Template.FILE).exists():
        announce("%s is already trained.", folder / "finder")
    else:
        sizes = wanted.finder_scenes, wanted.finder_samples
        train_finder(list(models.values()), folder / "finder", *sizes, config.seed)
    datasets = [depthgen.open_dataset(one.recipe, models[one.model]) for one in wanted.faces]
    template = Template.load(folder / "finder")
    run = pretrain(
        datasets,
        folder / "training",
        config=config,
        template=template,
        workers=workers,
        progress=progress,
    )
    saved = checkpoint.read(run)
    halved = {name: x.half() if x.ndim > 1 else x for name, x in saved.tensors.items()}
    saved.metadata.impostors = among_rendered(saved._replace(tensors=halved).recogniser())
    checkpoint.save(
        folder, saved.metadata, {n: x for n, x in halved.items() if n.startswith(NETWORK)}
    )
    return checkpoint.info(folder)
