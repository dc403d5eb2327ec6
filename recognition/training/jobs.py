"""`pretrain` and `finetune`. Calling either again resumes."""

from collections.abc import Sequence
from typing import Any

import torch

from depthgen import DEPTH_CHANNELS, DepthgenError, Preparation, Template
from depthgen.types import Location
from recognition import checkpoint
from recognition.captures.layouts import Data, open_data
from recognition.checkpoint import RunInfo
from recognition.config import OPTIMISATION, PRESETS, Architecture, Config
from recognition.fusion.schemes import ACW, DEPTH, RGB
from recognition.models.recogniser import Recogniser
from recognition.training.loop import Job, TrainingProgress, train
from recognition.training.run import announce, with_preset


def pretrain(
    data: Data,
    out: Location,
    preset: str | None = None,
    samples: int | None = None,
    *,
    config: Config | Location | None = None,
    validate: Data | None = None,
    template: Template | None = None,
    workers: int | None = None,
    progress: TrainingProgress | None = None,
    **settings: Any,
) -> RunInfo:
    """Train a network from random weights, on rendered faces or on any labelled captures.

    `config` is a `Config` or a TOML file of one, and the `settings` override its keys. With data to
    `validate` on, rank-1 is logged ten times on the way. Aligned faces take the `template`, which
    is by default the finder's.
    """
    stated = with_preset(Config.gather(config, settings | {"preset": preset, "samples": samples}))
    chosen, is_depth = PRESETS[str(stated.preset)], stated.input == DEPTH
    # A run that is under way keeps its own scaling and template, whatever the defaults are now.
    begun = checkpoint.find(out, with_tensors=False)
    if own := begun and is_depth and begun.metadata.architecture.inputs.depth:
        template = template or own.template
        if not stated.scaling and own.scaling == "metric":
            stated = Config.checked(**stated.stated | {"scaling": own.scaling})
    keys = [
        *OPTIMISATION,
        "centres_from_portraits",
        "whitening",
        "input",
        "backbone",
        *(["scaling"] if is_depth else []),
    ]
    defaults = chosen.for_pretraining(stated.input, stated.scaling)
    config = stated.for_job(f"pretraining on {stated.input}", keys, defaults)
    assert config.backbone is not None
    if config.backbone.is_external:
        raise DepthgenError(f"A backbone of the kind {config.backbone.kind} cannot be trained.")
    backbone = config.backbone.model_copy(update={"channels": DEPTH_CHANNELS if is_depth else 3})
    preparation = None
    if config.scaling:
        template = template if config.scaling == "aligned" else None
        preparation = Preparation(size=backbone.size, scaling=config.scaling, template=template)
    job = open_job(data, out, config, [], validate, workers, progress, [config.input])
    torch.manual_seed(config.seed)
    return train(Recogniser(Architecture.single(backbone, preparation)), job, [], is_new=True)


def finetune(
    run: Location,
    data: Data,
    out: Location,
    preset: str | None = None,
    samples: int | None = None,
    *,
    config: Config | Location | None = None,
    validate: Data | None = None,
    workers: int | None = None,
    progress: TrainingProgress | None = None,
    **settings: Any,
) -> RunInfo:
    """Adapt a trained network to other data, such as real captures. See `pretrain`."""
    stated = with_preset(Config.gather(config, settings | {"preset": preset, "samples": samples}))
    config = stated.for_job("fine-tuning", OPTIMISATION, PRESETS[str(stated.preset)].finetuning)
    saved = checkpoint.read(run)
    if saved.metadata.architecture.scheme == ACW:
        raise DepthgenError(
            "An ACW run has frozen backbones. Fine-tune those, then fuse them again."
        )
    wanted = saved.metadata.architecture.inputs.modalities
    job = open_job(data, out, config, [run], validate, workers, progress, wanted)
    torch.manual_seed(config.seed)
    return train(saved.recogniser(), job, saved.metadata.trained_on)


def open_job(
    data: Data,
    out: Location,
    config: Config,
    parents: list[Location | None],
    validate: Data | None,
    workers: int | None,
    progress: TrainingProgress | None,
    wanted: Sequence[str] = (RGB, DEPTH),
) -> Job:
    """A benchmark's split is that of the run itself, or else of the first of its `parents`."""
    folds, *others = open_data(
        [data, *([] if validate is None else [validate])], config, [out, *parents], wanted
    )
    if len(folds) > 1:
        announce("Training on the first of %d folds.", len(folds))
    return Job(out, config, folds[0], others[0] if others else None, workers, progress)
