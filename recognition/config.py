"""Every setting: how data is read, what a network is made of, and how it is trained."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

import depthgen
from depthgen import DepthgenError, Preparation, Settings
from depthgen.types import Location
from recognition.fusion.schemes import ACW, DEPTH, RGB, SCHEMES, SINGLE

if TYPE_CHECKING:
    Model = depthgen.FaceModel | Location | None
else:  # FaceModel would import numba
    Model = Any

EMBEDDING = 512
PATH_KEYS = ("model", "detector", "second_visits", "split")


class Inputs(Settings):
    """How frames become a network's inputs. A modality that is None is not used."""

    depth: Preparation | None = None
    rgb: int | None = Field(default=None, ge=16, le=512, description="The aligned crop's size")

    @property
    def modalities(self) -> list[str]:
        return [name for name in (RGB, DEPTH) if getattr(self, name)]

    @property
    def is_aligned(self) -> bool:
        return bool(self.depth and self.depth.template)


class Backbone(Settings):
    kind: Literal["compact", "ensemble", "led3d", "mobilefacenet", "resnet80", "onnx", "module"]
    channels: int = Field(default=4, ge=1, le=8)
    size: int = Field(ge=16, le=512)
    width: float = Field(default=1.0, ge=0.1, le=4)
    # An ONNX network is given (byte - offset) * gain.
    offset: float = 0.0
    gain: float = 1.0
    # An ensemble's networks, each with its share of the score.
    members: tuple[tuple["Backbone", Annotated[float, Field(gt=0, le=1)]], ...] = Field(
        default=(), max_length=4, exclude_if=lambda members: not members
    )

    @model_validator(mode="after")
    def _only_an_ensemble_has_members(self) -> Self:
        kinds = {(one.kind, one.size, one.channels) for one, _ in self.members}
        if kinds != ({("compact", self.size, self.channels)} if self.kind == "ensemble" else set()):
            raise ValueError("an ensemble, and nothing else, has compact members of its own size")
        return self

    @property
    def dimensions(self) -> int:
        """Of its embedding, unless it is external."""
        return (
            128 * max(len(self.members), 1) if self.kind in ("compact", "ensemble") else EMBEDDING
        )

    @property
    def is_external(self) -> bool:
        """Somebody else's network, which is never trained here."""
        return self.kind in ("onnx", "module")


class Architecture(Settings):
    """What a recogniser is made of. A checkpoint stores this beside the weights."""

    scheme: str = Field(default=SINGLE, pattern=f"^({'|'.join((SINGLE, *SCHEMES))})$")
    inputs: Inputs
    backbones: dict[str, Backbone]  # by modality, and the `joint` one of signal-level fusion
    rgb_weight: float = Field(default=0.5, ge=0, le=1)

    @model_validator(mode="after")
    def _inputs_fit_the_backbones(self) -> Self:
        sizes = {RGB: self.inputs.rgb, DEPTH: self.inputs.depth and self.inputs.depth.size}
        for name, size in sizes.items():
            if size != (self.backbones[name].size if name in self.backbones else None):
                raise ValueError(f"its {name} input does not fit its backbones")
        return self

    @classmethod
    def single(cls, backbone: Backbone, preparation: Preparation | None) -> Self:
        """A depth network, or with no preparation a colour one."""
        if preparation:
            return cls(inputs=Inputs(depth=preparation), backbones={DEPTH: backbone})
        return cls(inputs=Inputs(rgb=backbone.size), backbones={RGB: backbone})


class Impostors(Settings):
    """How different people score against each other, as a normal curve of atanh(cosine)."""

    mean: float = Field(ge=-10, le=10)
    spread: float = Field(ge=0, le=10)  # wide enough to hold the highest scores
    people: int = Field(ge=2)  # who were measured
    # For rendered people, how real ones differ: the cosine that they have for sharing a camera and
    # a population, and their spread against this. The defaults are on the safe side.
    real_shared: float = Field(default=0.42, ge=0, le=0.9)
    real_spread: float = Field(default=1.0, ge=0.1, le=10)


class DataConfig(Settings):
    """How DATA is read."""

    sensor: str | depthgen.Sensor = Field(
        default=depthgen.DEFAULT_SENSOR,
        description="A preset or a file: the camera behind real captures, or the one to simulate on"
        " rendered data, which also takes mix, any or none",
    )
    clutter: bool | None = Field(
        default=None, description="Hair, body and occluders; by default with any sensor"
    )
    model: Model = Field(default=None, description="The face model that a recipe is rendered from")
    focal_px: float | None = Field(
        default=None, ge=1, le=1e6, description="Of real depth frames, where no index gives it"
    )
    depth_unit_mm: float | None = Field(
        default=None, gt=0, lt=1e6, description="What a value of 1 means in them; by default 1"
    )
    detector: str | None = Field(
        default=None, description="Finds faces in photographs: by default yunet, or none if aligned"
    )
    second_visits: Path | None = Field(
        default=None, description="Lock3DFace: a CSV of prefix and person"
    )
    split: Path | None = Field(
        default=None, description="Lock3DFace: who is trained on; by default the run's split.json"
    )
    every: int = Field(default=10, ge=1, description="Lock3DFace: use one frame in this many")
    seed: int = Field(default=0, ge=0, le=2**31, description="Of every random choice")

    @field_validator("detector", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @classmethod
    def gather(cls, config: "Self | Location | None", settings: Mapping[str, Any]) -> Self:
        """A config or a TOML file of one, under those `settings` that are not None."""
        fields = (
            config.stated if isinstance(config, DataConfig) else _read(config, cls.model_fields)
        )
        stated = {name: value for name, value in settings.items() if value is not None}
        fields |= stated
        if isinstance(fields.get("sensor"), str | os.PathLike):  # a file is known by its content
            fields["sensor"] = depthgen.Capture(fields["sensor"]).sensor
        return cls.checked(**fields)

    @property
    def stated(self) -> dict[str, Any]:
        return {name: value for name, value in self if name in self.model_fields_set}


def _read(location: Location | None, keys: Collection[str]) -> dict[str, Any]:
    """Paths in the file are relative to it."""
    if location is None:
        return {}
    path = depthgen.local_path(location)
    fields = depthgen.read_toml(path, keys)
    for key in *PATH_KEYS, "sensor":
        if isinstance(fields.get(key), str) and os.path.exists(path.parent / fields[key]):
            fields[key] = str(path.parent / fields[key])
    return fields


class Config(DataConfig):
    """A training job. What is not stated comes from the preset, and failing that from here."""

    preset: Literal["quick", "paper", "resnet80"] | None = Field(
        default=None, description="By default paper with a GPU, else quick"
    )
    # The network
    input: Literal["depth", "rgb"] = Field(default="depth", description="What the network sees")
    scaling: Literal["aligned", "metric", "led3d"] | None = Field(
        default=None,
        description="How depth is prepared; by default aligned under quick, else metric",
    )
    backbone: Backbone | None = None
    # Optimisation
    epochs: int = Field(default=2, ge=1, le=100_000, description="Passes over the data")
    samples: int | None = Field(default=None, ge=1, description="Stop after this many")
    batch_size: int = Field(default=384, ge=2, le=65536, description="Over all ranks")
    learning_rate: float = Field(default=0.0003, gt=0, le=10, description="The highest rate")
    optimiser: Literal["adam", "sgd"] = "adam"
    weight_decay: float = Field(default=0.0, ge=0)
    anneal: bool = Field(default=False, description="Warm the rate up, then lower it to zero")
    logit_scale: float = Field(default=32.0, gt=0)
    margin: float = Field(default=0.5, ge=0, lt=3)
    max_classes: int = Field(default=32768, ge=2, description="In the softmax of one step")
    centres_from_portraits: bool = Field(default=False, description="For rendered data")
    whitening: float | None = Field(
        default=None, ge=0, le=1, description="How far those centres' components are made equal"
    )
    bias_mm: float = Field(
        default=0.0,
        ge=0,
        le=10,
        description="For aligned depth: errors of the kinds that cameras make",
    )
    open_mouths: float = Field(
        default=0.0, ge=0, le=1, description="For aligned depth: the share that is made to gape"
    )
    # Fusion
    scheme: str = Field(
        default=ACW, pattern=f"^({'|'.join(SCHEMES)})$", description=", ".join(SCHEMES)
    )
    rgb_weight: float = Field(default=0.5, ge=0, le=1, description="For the scheme score")
    frozen: bool = Field(
        default=False, description="For the scheme score: do not train the backbones further"
    )
    degraded_copies: int = Field(
        default=1, ge=0, le=20, description="For acw: darker or smaller copies of each sample"
    )
    rgb_range: Literal["0..255", "0..1", "-1..1"] | None = Field(
        default=None, description="What an ONNX network's RGB input spans"
    )

    def for_job(self, job: str, keys: Collection[str], defaults: Mapping[str, Any]) -> "Config":
        """With each of the job's keys stated. Any other key would be ignored, so it is refused."""
        stated = self.stated
        if unused := sorted(set(stated) - {*keys, *DataConfig.model_fields, "preset"}):
            raise DepthgenError(f"{option(unused[0])} has no effect on {job}. Leave it out.")
        if "epochs" in stated:
            stated.setdefault("samples", None)  # the preset's limit would cut them short
        usual = {key: defaults.get(key, getattr(self, key)) for key in keys}
        return Config.checked(**usual | stated)


OPTIMISATION = (
    "epochs",
    "samples",
    "batch_size",
    "learning_rate",
    "optimiser",
    "weight_decay",
    "anneal",
    "logit_scale",
    "margin",
    "max_classes",
    "bias_mm",
    "open_mouths",
)


def option(key: str) -> str:
    return f"--{key.replace('_', '-')}"


class Preset(NamedTuple):
    backbones: dict[str, Backbone]  # by modality
    pretraining: dict[str, dict[str, Any]]  # keys of `Config`, by modality
    finetuning: dict[str, Any]
    aligned: dict[str, Any] | None = None  # if it aligns by default: what it then changes

    def for_pretraining(self, modality: str, scaling: str | None) -> dict[str, Any]:
        keys = self.pretraining[modality] | {"backbone": self.backbones[modality]}
        if modality == DEPTH and self.aligned and scaling in (None, "aligned"):
            return keys | self.aligned | {"scaling": "aligned"}
        return keys | {"scaling": "metric"}


_BRISK = {
    "learning_rate": 0.005,
    "weight_decay": 0.05,
    "anneal": True,
    "batch_size": 128,
    "epochs": 12,
    "logit_scale": 20,
    "margin": 0.2,
}
_QUICK = _BRISK | {"max_classes": 4096, "centres_from_portraits": True}
_RESNET = {"learning_rate": 0.001, "batch_size": 64}

PRESETS = {
    "quick": Preset(
        {
            DEPTH: Backbone(kind="led3d", size=48, width=0.5),
            RGB: Backbone(kind="mobilefacenet", channels=3, size=48, width=0.5),
        },
        {DEPTH: _QUICK | {"samples": 1_200_000}, RGB: _QUICK | {"samples": 600_000}},
        _BRISK | {"learning_rate": 0.0005, "epochs": 20, "samples": 100_000},
        {
            "backbone": Backbone(kind="compact", size=48, width=0.75),
            "samples": 520_000,
            "learning_rate": 0.008,
            "max_classes": 2048,
            "whitening": 0.7,
            "bias_mm": 0.6,
            "open_mouths": 0.12,
        },
    ),
    "paper": Preset(
        {
            DEPTH: Backbone(kind="led3d", size=128),
            RGB: Backbone(kind="mobilefacenet", channels=3, size=112),
        },
        {DEPTH: {}, RGB: {}},  # `Config`'s own defaults
        {"epochs": 20},
    ),
    "resnet80": Preset(
        {
            DEPTH: Backbone(kind="resnet80", size=256),
            RGB: Backbone(kind="resnet80", channels=3, size=256),
        },
        {DEPTH: _RESNET, RGB: _RESNET},
        _RESNET | {"optimiser": "sgd", "weight_decay": 0.0005, "epochs": 20},
    ),
}
