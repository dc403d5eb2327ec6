"""Writes a recogniser as ONNX."""

import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from depthgen import Finder, Output
from depthgen.types import Location
from recognition import checkpoint
from recognition.fusion.schemes import ACW, RGB, SINGLE
from recognition.models.external import OnnxBackbone
from recognition.models.recogniser import Recogniser, input_shapes

RGB_FEATURES = "rgb_features"


class _Graph(nn.Module):
    """Prepared images in, and unit embeddings out, each followed by its weight if it is fused."""

    def __init__(self, network: Recogniser, inputs: list[str]) -> None:
        super().__init__()
        self.network, self.inputs = network, inputs

    def forward(self, *tensors: Tensor) -> list[Tensor]:
        batch = dict(zip(self.inputs, tensors, strict=True))
        features = {RGB: batch.pop(RGB_FEATURES)} if RGB_FEATURES in batch else {}
        described = self.network.weigh(self.network.features(batch) | features)
        count = 1 if self.network.architecture.scheme == SINGLE else 2
        return [value for name in self.network.scheme.branches for value in described[name][:count]]


def export(run: Location, out: Location) -> list[Path]:
    """Write a run as ONNX. Returns the files.

    A colour backbone that was ONNX already goes beside it, as `NAME.rgb.onnx`, and the graph takes
    that one's output as `rgb_features`. With depth, the finder goes into the folder `NAME.finder`.
    """
    output = Output(out, (".onnx",), [run])
    network = checkpoint.read(run).recogniser()
    graph, foreign = _to_onnx(network)
    beside = {".rgb.onnx": foreign} if foreign else {}
    if network.architecture.inputs.depth:
        beside |= {f".finder/{path.name}": path.read_bytes() for path in Finder.files()}
    stem = output.path.with_suffix("")
    others = [
        (Output(f"{stem}{end}", inputs=[run], is_named=False), data) for end, data in beside.items()
    ]
    return [output.write(graph), *(one.write(data) for one, data in others)]


def _to_onnx(network: Recogniser) -> tuple[bytes, bytes | None]:
    architecture, foreign = network.architecture, None
    examples = {
        name: torch.zeros(shape) for name, shape in input_shapes(architecture.inputs, 2).items()
    }
    if RGB in network.backbones and isinstance(backbone := network.backbones[RGB], OnnxBackbone):
        examples[RGB_FEATURES] = backbone(examples.pop(RGB))
        foreign = backbone.graph.numpy().tobytes()
    weight = "confidence" if architecture.scheme == ACW else "weight"
    outputs = [
        f"{name}_{part}" for name in network.scheme.branches for part in ("embedding", weight)
    ]
    notes = {"design": architecture.model_dump_json(), "rgb_range": "-1..1"}
    names = ["embedding"] if architecture.scheme == SINGLE else outputs
    return to_onnx(_Graph(network, list(examples)), examples, names, notes), foreign


def to_onnx(
    module: nn.Module,
    examples: dict[str, Tensor],
    outputs: list[str],
    notes: dict[str, str] | None = None,
) -> bytes:
    """A graph that takes batches of any length of these inputs."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    shapes, rows = torch.export.ShapesCollection(), torch.export.Dim("faces")
    for example in examples.values():
        shapes[example] = {0: rows}
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            tuple(examples.values()),
            input_names=list(examples),
            output_names=outputs,
            dynamic_shapes=shapes.dynamic_shapes(module, tuple(examples.values())),
            verbose=False,
        )
    assert program is not None
    model: Any = program.model_proto
    # The exporter notes each node's stack trace, which holds this machine's paths.
    for holder in (
        model,
        model.graph,
        *model.graph.node,
        *model.graph.value_info,
        *model.graph.input,
        *model.graph.output,
        *model.graph.initializer,
    ):
        del holder.metadata_props[:]
    for key, value in (notes or {}).items():
        model.metadata_props.add(key=key, value=value)
    return model.SerializeToString()
