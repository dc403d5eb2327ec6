"""A run's checkpoint: safetensors, which holds numbers and text but no code."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import safetensors
import safetensors.torch
import torch
from pydantic import BaseModel, Field, ValidationError, field_serializer
from torch import Tensor, nn

import depthgen
from depthgen import DepthgenError, Preparation
from depthgen.types import Location
from recognition.config import PATH_KEYS, Architecture, Backbone, Config, Impostors
from recognition.fusion.schemes import DEPTH
from recognition.models import external
from recognition.models.recogniser import Recogniser
from recognition.provenance import REAL, Provenance

CHECKPOINT = "checkpoint.safetensors"
FORMAT_VERSION = 2
NETWORK = "network."
PRETRAINED = "pretrained"
_PRETRAINED_FOLDER = Path(__file__).with_name("models") / PRETRAINED

Network = Location | nn.Module  # a run, an ONNX file, a `Recogniser` or a user's own module


class Position(BaseModel):
    step: int = Field(ge=0)
    steps: int = Field(ge=0)
    lanes: int = Field(default=1, ge=1)  # the loader's workers when it began, which fix the order


class Metadata(BaseModel):
    format_version: Literal[2] = 2
    version: str = depthgen.__version__
    architecture: Architecture
    trained_on: list[Provenance]
    config: Config
    starting_weights: str = Field(default="random", description="Or a hash of them")
    ranks: int = 1
    position: Position = Position(step=0, steps=0)
    impostors: dict[str, Impostors] | None = None

    @field_serializer("config")
    def _without_paths(self, config: Config) -> dict[str, Any]:
        return config.model_dump(mode="json", include=config.model_fields_set - set(PATH_KEYS))

    @property
    def is_finished(self) -> bool:
        return self.position.step >= self.position.steps


def _from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    """It held plain hashes of names, and knew real data by those alone."""
    renamed = {"most_samples": "samples", "most_classes": "max_classes", "scale": "logit_scale"}
    job = {renamed.get(key, key): value for key, value in old["job"].items()}
    return {
        "version": old["version"],
        "architecture": old["design"],
        "trained_on": [
            Provenance.of_name_hashes("", one["name_hashes"]) if one["population"] == REAL else one
            for one in old["trained_on"]
        ],
        "config": {key: value for key, value in job.items() if key in Config.model_fields},
        **{key: job[key] for key in ("starting_weights", "ranks") if key in job},
        "position": old["position"],
    }


def _parse(text: str, path: Path) -> Metadata:
    try:
        fields = json.loads(text)
        version = fields["format_version"]
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise DepthgenError(
                f"{path} has format version {version}. Upgrade to a newer depthgen."
            )
        return Metadata.model_validate(_from_version_1(fields) if version == 1 else fields)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = depthgen.explain(error) if isinstance(error, ValidationError) else repr(error)
        raise DepthgenError(f"{path} is damaged or not depthgen's: {cause}.") from None


class Checkpoint(NamedTuple):
    metadata: Metadata
    tensors: dict[str, Tensor]

    def part(self, prefix: str) -> dict[str, Tensor]:
        return {k.removeprefix(prefix): v for k, v in self.tensors.items() if k.startswith(prefix)}

    def recogniser(self) -> Recogniser:
        architecture, weights = self.metadata.architecture, self.part(NETWORK)
        try:
            made = {
                name: external.OnnxBackbone(weights[f"backbones.{name}.graph"], b.offset, b.gain)
                for name, b in architecture.backbones.items()
                if b.is_external
            }
            with torch.device("meta"):  # a damaged file could ask for any amount of memory
                network = Recogniser(architecture, made)
            means = {
                n: weights.get(f"confidences.{n}.0.running_mean") for n in architecture.backbones
            }
            network.add_confidences({n: len(mean) for n, mean in means.items() if mean is not None})
            kinds = {name: value.dtype for name, value in network.state_dict().items()}
            own = {name: value.to(kinds[name], copy=True) for name, value in weights.items()}
            network.load_state_dict(own, assign=True)
        except (KeyError, RuntimeError) as error:
            raise DepthgenError(
                "The checkpoint's weights do not fit the architecture that it states."
            ) from error
        network.impostors = self.metadata.impostors
        return network.eval()


def save(run: Path, metadata: Metadata, tensors: dict[str, Tensor]) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    notes = {"recognition": metadata.model_dump_json()}
    for left in run.glob("*.part"):  # by a save that was killed
        if re.fullmatch("[0-9a-f]{16}", left.stem):
            left.unlink(missing_ok=True)
    try:
        depthgen.write_file(
            run / CHECKPOINT, lambda to: safetensors.torch.save_file(plain, to, notes)
        )
    except safetensors.SafetensorError as error:
        raise DepthgenError(f"Cannot write {run / CHECKPOINT}: {error}.") from error


def find(run: Location, with_tensors: bool = True) -> Checkpoint | None:
    """The checkpoint in a run's folder, or in the file itself."""
    path = depthgen.local_path(run)
    path = path if path.is_file() else path / CHECKPOINT
    if not path.exists():
        return None
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = _parse((file.metadata() or {}).get("recognition", "{}"), path)
            names = file.offset_keys() if with_tensors else []
            # Copies, because Windows cannot replace a file that is still mapped.
            return Checkpoint(metadata, {name: file.get_tensor(name).clone() for name in names})
    except (safetensors.SafetensorError, OSError) as error:
        raise DepthgenError(
            f"{path} is cut short, damaged or not a checkpoint ({error})."
        ) from error


def read(run: Location, finished: bool = True) -> Checkpoint:
    """A run, or `pretrained`, unless the working folder has a run of that name."""
    checkpoint = find(run) or (find(_PRETRAINED_FOLDER) if os.fspath(run) == PRETRAINED else None)
    if checkpoint is None:
        raise DepthgenError(f"{os.fspath(run)} is not a run: it has no {CHECKPOINT}.")
    if finished and not checkpoint.metadata.is_finished:
        at = checkpoint.metadata.position
        raise DepthgenError(
            f"{os.fspath(run)} is unfinished, at step {at.step} of {at.steps}. Repeat its command."
        )
    return checkpoint


def open_network(
    run: Network, preparation: Preparation | None = None, finished: bool = True
) -> tuple[Recogniser, Metadata | None]:
    """Any network as a recogniser, with its checkpoint's metadata if it has one."""
    if isinstance(run, nn.Module) and not isinstance(run, Recogniser):
        preparation = preparation or Preparation()
        architecture = Architecture.single(
            Backbone(kind="module", size=preparation.size), preparation
        )
        return Recogniser(architecture, {DEPTH: external.ModuleBackbone(run)}).eval(), None
    if not isinstance(run, Recogniser) and external.is_onnx(os.fspath(run)):
        architecture, backbone = external.load_onnx(os.fspath(run), None, preparation)
        return Recogniser(
            architecture, dict.fromkeys(architecture.backbones, backbone)
        ).eval(), None
    if preparation:
        raise DepthgenError(
            "A run knows how to prepare its depth, so leave out the size and scaling."
        )
    if isinstance(run, Recogniser):
        return run, None
    saved = read(run, finished)
    return saved.recogniser(), saved.metadata


def load_recogniser(
    run: Network, device: str | torch.device = "cpu", preparation: Preparation | None = None
) -> Recogniser:
    """A trained run, ready for use. Or an ONNX file or a module that takes such prepared depth."""
    return open_network(run, preparation)[0].to(device)


@dataclass(frozen=True)
class RunInfo:
    """A run. It serves wherever a run's path does."""

    out: Path
    finished: bool
    step: int
    steps: int
    parameters: int
    architecture: Architecture
    config: Config
    trained_on: list[Provenance]

    def __fspath__(self) -> str:
        return str(self.out)

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {
            "out": str(self.out),
            "scheme": self.architecture.scheme,
            "architecture": self.architecture.model_dump(
                mode="json", exclude={"inputs": {"depth": {"template"}}}
            ),
            "config": self.config.model_dump(mode="json", exclude_unset=True),
            "trained_on": [
                one.model_dump(exclude={"key_id", "name_tags"}) for one in self.trained_on
            ],
        }


def info(run: Location) -> RunInfo:
    """What a run is, how far along it is, and what it learned from."""
    saved = read(run, finished=False)
    about, at = saved.metadata, saved.metadata.position
    parameters = sum(one.numel() for one in saved.recogniser().parameters())
    return RunInfo(
        Path(run),
        about.is_finished,
        at.step,
        at.steps,
        parameters,
        about.architecture,
        about.config,
        about.trained_on,
    )
