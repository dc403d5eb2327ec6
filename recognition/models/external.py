"""Other people's networks as frozen backbones: ONNX files and torch modules."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError
from torch import Tensor, nn

from depthgen import DEPTH_CHANNELS, DepthgenError, HubFile, Preparation, download
from recognition.config import Architecture, Backbone

SFACE, YUNET = "sface", "yunet"
_KNOWN = {
    SFACE: HubFile(
        "opencv/face_recognition_sface",
        "face_recognition_sface_2021dec.onnx",
        "3d7082438a6e4551e840c9b2bb60b71e8da4b524",
    ),
    YUNET: HubFile(
        "opencv/face_detection_yunet",
        "face_detection_yunet_2023mar.onnx",
        "3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
    ),
}
_HUB = "hf://"
_SFACE_SHA256 = "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79"
# What an ONNX network wants its RGB bytes turned into: (byte - offset) * gain.
_RANGES = {"0..255": (0.0, 1.0), "0..1": (0.0, 1 / 255), "-1..1": (127.5, 1 / 127.5)}
_USUAL_RGB_SIZE = 112


def is_onnx(source: str) -> bool:
    return source.lower().endswith(".onnx") or (source == SFACE and not Path(source).exists())


def fetch(source: str) -> Path:
    """A file's path, `sface`, `yunet`, or `hf://OWNER/REPO/FILE.onnx`."""
    if Path(source).is_file():
        return Path(source)
    if source in _KNOWN:
        return download(_KNOWN[source])
    parts = source.removeprefix(_HUB).split("/", 2)
    if not source.startswith(_HUB) or len(parts) < 3:
        raise DepthgenError(f"There is no file {source}. A hub name is {_HUB}OWNER/REPO/FILE.onnx.")
    return download(HubFile("/".join(parts[:2]), parts[2]))


def _open_session(graph: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no other base
        raise DepthgenError(f"This is not a whole ONNX model in one file: {error}") from error


class OnnxBackbone(nn.Module):
    """The file's bytes are a buffer, so they travel in a checkpoint like any other weights."""

    graph: Tensor

    def __init__(self, graph: Tensor, offset: float, gain: float) -> None:
        super().__init__()
        self.register_buffer("graph", graph)
        self._offset, self._gain = offset, gain

    @cached_property
    def _session(self) -> Any:
        return _open_session(self.graph.cpu().numpy().tobytes())

    def forward(self, x: Tensor) -> Tensor:
        """(N, C, S, S) colour from -1 to 1, or prepared depth, whose range counts as -1..1."""
        pixels = ((x.float() + 1) * 127.5 - self._offset) * self._gain
        first, images = self._session.get_inputs()[0], pixels.contiguous().cpu().numpy()
        count = first.shape[0] if isinstance(first.shape[0], int) else len(x)  # many take only one
        parts = np.resize(images, (-(-len(x) // count), count, *images.shape[1:]))
        with _blaming_the_network(x):
            found = np.concatenate([self._session.run(None, {first.name: p})[0] for p in parts])
            return torch.from_numpy(found[: len(x)]).flatten(1).float().to(x.device)


class ModuleBackbone(nn.Module):
    """A user's own module. Its device, its weights and whether it is training stay as they are."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self._held = [module]  # in a list, so that `to` and `eval` do not reach it

    @property
    def module(self) -> nn.Module:
        return self._held[0]

    def forward(self, x: Tensor) -> Tensor:
        module = self.module
        like = next(chain(module.parameters(), [x]))
        modes = {part: part.training for part in module.modules()}
        try:
            with _blaming_the_network(x), torch.autocast(like.device.type, enabled=False):
                return module.eval()(x.contiguous().to(like)).flatten(1).float().to(x.device)
        finally:
            for part, mode in modes.items():
                part.training = mode


@contextmanager
def _blaming_the_network(x: Tensor) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # whatever the user's code, torch or ONNX Runtime raises
        raise DepthgenError(
            f"The network gave no (N, D) embedding for a batch of {tuple(x.shape)}: {error}"
            " Its `preparation` sets the size."
        ) from error


def load_onnx(
    source: str, rgb_range: str | None = None, preparation: Preparation | None = None
) -> tuple[Architecture, OnnxBackbone]:
    """A network that takes prepared depth, or with three channels an aligned colour crop."""
    graph = fetch(source).read_bytes()
    session = _open_session(graph)
    shapes, notes = (
        [one.shape for one in session.get_inputs()],
        session.get_modelmeta().custom_metadata_map,
    )
    if len(shapes) != 1 or len(shapes[0]) != 4 or shapes[0][1] not in (3, DEPTH_CHANNELS):
        raise DepthgenError(f"{source} takes {shapes}, not one batch of 3 or 4 x S x S images.")
    _, channels, size, _ = shapes[0]
    if channels == DEPTH_CHANNELS:
        preparation, rgb_range = (
            _preparation(source, notes.get("design"), size, preparation),
            "-1..1",
        )
        size = preparation.size
    else:
        is_sface = hashlib.sha256(graph).hexdigest() == _SFACE_SHA256 or (
            source == SFACE and not Path(source).exists()
        )
        rgb_range = rgb_range or notes.get("rgb_range") or ("0..255" if is_sface else None)
        preparation, size = None, size if isinstance(size, int) else _USUAL_RGB_SIZE
    if rgb_range not in _RANGES:
        raise DepthgenError(
            f"{source} takes colour, and does not say what pixel values it expects. A wrong guess"
            " would spoil its results, so give `fuse train` --rgb-range as one of"
            f" {', '.join(_RANGES)}."
        )
    offset, gain = _RANGES[rgb_range]
    backbone = Backbone.checked(kind="onnx", channels=channels, size=size, offset=offset, gain=gain)
    network = OnnxBackbone(torch.frombuffer(bytearray(graph), dtype=torch.uint8), offset, gain)
    return Architecture.single(backbone, preparation), network


def _preparation(
    source: str, design: str | None, size: object, stated: Preparation | None
) -> Preparation:
    """What the file says of its input, then what the user does, then the defaults."""
    known = {"size": size} if isinstance(size, int) else {}
    if design:
        with suppress(ValidationError):
            known = dict(Architecture.model_validate_json(design).inputs.depth or known)
    wanted = stated.model_dump(exclude_unset=True) if stated else {}
    if clash := [key for key in wanted if known.get(key, wanted[key]) != wanted[key]]:
        raise DepthgenError(f"{source} takes depth with the {clash[0]} {known[clash[0]]}.")
    return Preparation.checked(**wanted | known)
