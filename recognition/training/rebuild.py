"""Trains a finder and a recogniser from one file, as the weights that come with depthgen were."""

from typing import Any

from pydantic import Field

import depthgen
from depthgen import DepthgenError, Recipe, Settings, Template
from depthgen.types import Location
from recognition import checkpoint
from recognition.checkpoint import NETWORK, Checkpoint, Metadata, RunInfo
from recognition.config import Architecture, Backbone, Config
from recognition.fusion.schemes import DEPTH
from recognition.inference.impostors import among_rendered
from recognition.training.finder import train_finder
from recognition.training.jobs import pretrain
from recognition.training.loop import TrainingProgress
from recognition.training.run import announce


class Faces(Settings):
    model: str
    recipe: Recipe


class Member(Settings):
    """Networks that learn from different faces err on different frames, and do better together."""

    share: float = Field(gt=0, le=1, description="Of the score")
    faces: tuple[Faces, ...] = Field(min_length=1)
    training: dict[str, Any] = Field(description="The keys of `Config`")


class Plan(Settings):
    finder_scenes: int = Field(ge=64, le=10_000_000, description="Rendered from all the models")
    finder_samples: int = Field(ge=1, description="Windows that its judge learns from")
    real_shared: float = Field(default=0.42, ge=0, le=0.9, description="See `Impostors`")
    real_spread: float = Field(default=1.0, ge=0.1, le=10)
    networks: tuple[Member, ...] = Field(min_length=1, max_length=4)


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
    configs = [Config.gather(None, one.training) for one in wanted.networks]
    if checkpoint.find(folder, with_tensors=False) and not (folder / "networks").is_dir():
        raise DepthgenError(f"{folder} holds another run. Choose another --out.")
    names = dict.fromkeys(faces.model for one in wanted.networks for faces in one.faces)
    models = {name: depthgen.load_model(name) for name in names}
    if (folder / "finder" / Template.FILE).exists():
        announce("%s is already trained.", folder / "finder")
    else:
        sizes = wanted.finder_scenes, wanted.finder_samples
        train_finder(list(models.values()), folder / "finder", *sizes, seed=0)
    template, members = Template.load(folder / "finder"), []
    for number, (member, config) in enumerate(zip(wanted.networks, configs, strict=True), 1):
        data = [depthgen.open_dataset(one.recipe, models[one.model]) for one in member.faces]
        place = folder / "networks" / str(number)
        pretrain(data, place, config=config, template=template, workers=workers, progress=progress)
        members.append((checkpoint.read(place), member.share))
    whole = _together(members)
    real = wanted.model_dump(include={"real_shared", "real_spread"})
    rendered = among_rendered(whole.recogniser())
    whole.metadata.impostors = {name: one.model_copy(update=real) for name, one in rendered.items()}
    checkpoint.save(folder, *whole)
    return checkpoint.info(folder)


def _together(members: list[tuple[Checkpoint, float]]) -> Checkpoint:
    first = members[0][0].metadata
    preparation = first.architecture.inputs.depth
    if not preparation or any(
        one.metadata.architecture.inputs != first.architecture.inputs for one, _ in members
    ):
        raise DepthgenError("A plan's networks must all take depth, prepared in one way.")
    backbones = [(one.metadata.architecture.backbones[DEPTH], share) for one, share in members]
    ensemble = Backbone.checked(kind="ensemble", size=preparation.size, members=backbones)
    own = f"{NETWORK}backbones.{DEPTH}."
    tensors = {
        f"{own}members.{number}.{name}": x.half() if x.ndim > 1 else x
        for number, (one, _) in enumerate(members)
        for name, x in one.part(own).items()
    }
    metadata = Metadata(
        architecture=Architecture.single(ensemble, preparation),
        trained_on=[data for one, _ in members for data in one.metadata.trained_on],
        config=Config(),
    )
    return Checkpoint(metadata, tensors)
