"""A run's folder: its checkpoint, the config that it used, and its split of the people."""

import json
import logging
import os

import tomli_w
import torch
from torch import Tensor

import depthgen
from depthgen import DepthgenError
from depthgen.types import Location
from recognition import checkpoint, distributed
from recognition.captures.benchmarks.lock3dface import read_split
from recognition.captures.layouts import SPLIT
from recognition.checkpoint import Checkpoint, Metadata
from recognition.collection import Collection
from recognition.config import PATH_KEYS, Architecture, Config, DataConfig
from recognition.distributed import World
from recognition.models.recogniser import Recogniser

CONFIG = "config.toml"
# What these decide is compared itself: the architecture, the starting weights and the data.
_INDIRECT_KEYS = {
    *PATH_KEYS,
    *Architecture.model_fields,
    "preset",
    "input",
    "scaling",
    "backbone",
    "frozen",
    "rgb_range",
    "every",
    "focal_px",
    "depth_unit_mm",
}


def announce(message: str, *values: object) -> None:
    if World.current().is_leader:
        logging.getLogger("depthgen").info(message, *values)


def with_preset(config: Config) -> Config:
    """Chooses a preset if none is stated, and says which, and where it will train."""
    on = distributed.device()
    place = (
        torch.cuda.get_device_name(on)
        if on.type == "cuda"
        else f"the CPU (threads: {torch.get_num_threads()})"
    )
    if on.type == "cpu" and not config.preset:
        distributed.refuse_an_unusable_gpu()
    preset = config.preset or ("paper" if on.type == "cuda" else "quick")
    announce(
        "Preset: %s%s. Device: %s.", preset, "" if config.preset else ", the default here", place
    )
    return Config.checked(**config.stated | {"preset": preset})


def fingerprint(network: Recogniser) -> str:
    return network.weights_sha256()[:12]


class Run:
    """Making one checks that the folder is free or holds this same job. Only `save` writes."""

    def __init__(
        self, out: Location, metadata: Metadata, data: Collection, is_trained_on: bool = True
    ) -> None:
        self.out, self.metadata = depthgen.local_path(out), metadata
        self._split = data.split
        # The config keeps what had an effect, as it turned out.
        unused = set(DataConfig.model_fields) - (data.uses if is_trained_on else set())
        fields = {key: x for key, x in metadata.config.stated.items() if key not in unused}
        if is_trained_on:
            fields["seed"] = metadata.config.seed
        if is_trained_on and data.capture:
            fields |= {"sensor": metadata.config.sensor, "clutter": data.capture.clutter}
        metadata.config = Config.checked(**fields)
        if self.out.is_file():
            raise DepthgenError(f"{self.out} is a file, and --out must be a folder.")
        self._check_same_job()
        self._check_split()

    def earlier(self) -> Checkpoint | None:
        found = checkpoint.find(self.out)
        if found and found.metadata.is_finished:
            announce("%s is already trained.", self.out)
        return found

    def save(self, tensors: dict[str, Tensor]) -> None:
        if not World.current().is_leader:
            return
        if not all(value.sum().isfinite() for value in tensors.values()):
            raise DepthgenError("Training diverged. Try a lower --learning-rate and another --out.")
        is_new = not self._check_same_job()  # another job may have begun there meanwhile
        if self._split:
            depthgen.write_file(
                self.out / SPLIT, json.dumps(self._split, indent=1).encode(), replace=False
            )
            self._check_split()
        checkpoint.save(self.out, self.metadata, tensors)
        if (
            not depthgen.write_file(self.out / CONFIG, self._config_text(), replace=False)
            and is_new
        ):
            announce(
                "%s is your own, so only the checkpoint has the full config.", self.out / CONFIG
            )

    def _config_text(self) -> bytes:
        config = self.metadata.config
        fields = config.model_dump(
            mode="json", include=config.model_fields_set - set(PATH_KEYS), exclude_none=True
        )
        for key in PATH_KEYS:
            if isinstance(value := getattr(config, key), str | os.PathLike):
                fields[key] = (
                    os.path.relpath(value, self.out) if os.path.exists(value) else str(value)
                )
        return tomli_w.dumps(fields | ({"split": SPLIT} if self._split else {})).encode()

    def _check_split(self) -> None:
        if self._split and (path := self.out / SPLIT).exists():
            people = [*self._split["train"], *self._split["test"]]
            if read_split(path, people) & set(people) != set(self._split["train"]):
                raise DepthgenError(
                    f"{path} is another split than this run's. Choose another --out."
                )

    def _check_same_job(self) -> bool:
        """Whether there is a checkpoint. Another job's is an error."""
        found = checkpoint.find(self.out, with_tensors=False)
        if found is None:
            return False
        was, now = found.metadata, self.metadata
        values = {
            key: (getattr(was.config, key), value)
            for key, value in now.config.stated.items()
            if key not in _INDIRECT_KEYS
        }
        values |= {
            "starting weights": (was.starting_weights, now.starting_weights),
            "ranks": (was.ranks, now.ranks),
        }
        changes = [f"{key} {old}, not {new}" for key, (old, new) in values.items() if old != new]
        if was.architecture != now.architecture:
            changes.append("another architecture")
        if not _same_data(was, now):
            changes.append("other data")
        if changes:
            raise DepthgenError(
                f"{self.out} holds a different run ({'; '.join(changes)}). Choose another --out, or"
                " repeat the first command to resume it."
            )
        return True


def _same_data(was: Metadata, now: Metadata) -> bool:
    """Format 1 knew real data only by its people. That has to do for resuming, and nothing more."""
    return len(was.trained_on) == len(now.trained_on) and all(
        old.manifest_sha256 == new.manifest_sha256
        or (not old.manifest_sha256 and not was.is_finished and old.name_tags == new.name_tags)
        for old, new in zip(was.trained_on, now.trained_on, strict=True)
    )
