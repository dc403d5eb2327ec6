"""Backbones and a fusion scheme as one network, and the one road from frames to embeddings."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import depthgen
from depthgen import DepthgenError, Face, Frames, NoFaceError
from depthgen.types import Float32Array, Int64Array
from recognition.config import EMBEDDING, Architecture, Impostors, Inputs
from recognition.distributed import mixed_precision
from recognition.fusion.acw import Confidence
from recognition.fusion.schemes import DEPTH, JOINT, RGB, SCHEMES, Scheme, combined_width
from recognition.models import backbones
from recognition.models.external import ModuleBackbone

FACES_AT_ONCE = 64  # enough for the convolutions, and few enough to stay in the cache

Batch = dict[str, Tensor]  # (N, C, S, S) by modality
Features = dict[str, Tensor]  # (N, D) by branch, of any length; NaN where a face lacks its input
Part = tuple[Int64Array, Frames]  # some rows of a collection, and their frames


def input_shapes(inputs: Inputs, count: int) -> dict[str, tuple[int, ...]]:
    sides = {
        RGB: (3, inputs.rgb or 0),
        DEPTH: (depthgen.DEPTH_CHANNELS, inputs.depth.size if inputs.depth else 0),
    }
    return {name: (count, *sides[name], sides[name][1]) for name in inputs.modalities}


def prepare_batch(
    frames: Frames, inputs: Inputs, out: Mapping[str, Float32Array] | None = None
) -> Batch:
    """The inputs of those modalities that the frames have, the same in training and in use."""
    out = out or {
        name: np.empty(s, np.float32) for name, s in input_shapes(inputs, len(frames)).items()
    }
    filled = {}
    if inputs.rgb and frames.colour:
        out[RGB][:] = depthgen.align_colour(frames.colour, inputs.rgb)
        filled[RGB] = out[RGB]
    if inputs.depth and frames.depth:
        filled[DEPTH] = depthgen.prepare(frames.depth, inputs.depth, out[DEPTH])
    if not filled:
        raise DepthgenError(f"This recogniser needs {' or '.join(inputs.modalities)}.")
    return {name: torch.from_numpy(array) for name, array in filled.items()}


def mirrored(batch: Batch, inputs: Inputs) -> Batch:
    flipped = {name: images.flip(3) for name, images in batch.items()}
    if DEPTH in flipped and not inputs.is_aligned:
        flipped[DEPTH][:, 1] *= -1  # the normal's x
    return flipped


class Description(NamedTuple):
    """What one branch makes of N faces. A face that lacks the branch's input has zeros."""

    embedding: Tensor  # (N, D), unit length
    weight: Tensor  # (N,) what its cosine counts for in the score: under ACW, its confidence


class Recogniser(nn.Module):
    with_mirror_image = True
    impostors: dict[str, Impostors] | None = None  # by branch, on rendered faces, once measured

    def __init__(
        self, architecture: Architecture, made: Mapping[str, nn.Module] | None = None
    ) -> None:
        """Backbones that are not `made` already start untrained."""
        super().__init__()
        self.architecture, made = architecture, made or {}
        self.scheme = SCHEMES.get(architecture.scheme, Scheme(tuple(architecture.backbones)))
        self.backbones = nn.ModuleDict(
            {
                n: made[n] if n in made else backbones.build(b)
                for n, b in architecture.backbones.items()
            }
        )
        self.confidences = nn.ModuleDict()
        if self.scheme.features:
            self.joint = backbones.embedding_layer(combined_width(self.scheme.features, EMBEDDING))

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers(), [torch.empty(0)])).device

    def detect(self, frames: Frames) -> list[list[Face]]:
        """All the faces in each frame, the surest first. Every recogniser has the same finder."""
        if not isinstance(frames, Frames) or frames.depth is None:
            raise DepthgenError("This takes Frames with depth. See depthgen.Frames.from_depth.")
        return list(map(depthgen.find_faces, frames.depth.mm, frames.depth.intrinsics))

    def embed(self, frames: Frames) -> Float32Array:
        """(N, D) unit rows, whose products are cosines. Fused branches lie side by side."""
        return self.joined(self.describe(frames))

    def describe(self, frames: Frames) -> dict[str, Description]:
        """Each branch's embeddings, and their weights."""
        return self.weigh(stack(self.extract(in_parts(frames))))

    def extract(
        self, parts: Iterable[Part], fast: bool = False, compare: bool = False
    ) -> Iterator[tuple[Int64Array, Features]]:
        """Frames to features, in batches of a good size. `fast` may use 16-bit arithmetic."""
        on = self.device
        for rows, batch in _rebatched(
            (r, prepare_batch(f, self.architecture.inputs)) for r, f in parts
        ):
            with torch.no_grad(), mixed_precision(on, fast):
                features = self.features({name: x.to(on) for name, x in batch.items()}, compare)
            if not features:
                raise DepthgenError(f"{self.architecture.scheme} needs both depth and rgb.")
            yield rows, features

    def features(self, batch: Batch, compare: bool = False) -> Features:
        """For use: the mean of each face's and its mirror image's."""
        if (
            self.with_mirror_image and next(iter(batch.values())).shape[0] == 1
        ):  # one pass is quicker
            other = mirrored(batch, self.architecture.inputs)
            both = self({name: torch.cat([x, other[name]]) for name, x in batch.items()}, compare)
            return {name: rows.float().mean(0, keepdim=True) for name, rows in both.items()}
        plain = self(batch, compare)
        flipped = (
            self(mirrored(batch, self.architecture.inputs), compare)
            if self.with_mirror_image
            else plain
        )
        return {name: (plain[name].float() + flipped[name].float()) / 2 for name in plain}

    def forward(self, batch: Batch, compare: bool = False) -> Features:
        """All that the batch's modalities allow. To `compare`, backbones outside the score too."""
        is_paired = RGB in batch and DEPTH in batch
        if self.scheme.signals and is_paired:
            first = batch[DEPTH][:, :1]  # it is made to span -1 to 1, as colour does
            nearness = (first / 2 if self.architecture.inputs.is_aligned else 2 * first - 1).clamp(
                -1, 1
            )
            if nearness.shape[2:] != batch[RGB].shape[2:]:
                nearness = functional.interpolate(nearness, batch[RGB].shape[2:], mode="bilinear")
            batch = batch | {JOINT: self.scheme.signals(batch[RGB], nearness.expand(-1, 3, -1, -1))}
        wanted = self.comparable_backbones() if compare else self.used_backbones
        found = {
            name: self.backbones[name](batch[name].contiguous(memory_format=torch.channels_last))
            for name in wanted
            if name in batch
        }
        if self.scheme.features and is_paired:
            # A shorter embedding is repeated, so that each number of the other has a partner.
            pair = (
                found[n].repeat(1, -(-EMBEDDING // found[n].shape[1]))[:, :EMBEDDING]
                for n in (RGB, DEPTH)
            )
            found[JOINT] = self.joint(self.scheme.features(*pair))
        return found

    @torch.no_grad()
    def weigh(self, features: Features) -> dict[str, Description]:
        described, share = {}, self.architecture.rgb_weight
        for name, values in features.items():
            if name in self.confidences:
                weight = self.confidences[name](values)
            elif self.scheme.weights == "fixed":
                weight = torch.full_like(values[:, 0], share if name == RGB else 1 - share)
            else:
                weight = torch.full_like(values[:, 0], float(name in self.scheme.branches))
            is_there = values[:, 0].isfinite()
            embedding = functional.normalize(values).nan_to_num()
            described[name] = Description(embedding, weight.where(is_there, 0))
        return described

    def joined(self, described: Mapping[str, Description]) -> Float32Array:
        """The branches side by side, each as long as the root of its weight."""
        if missing := set(self.scheme.branches) - set(described):
            raise DepthgenError(f"One embedding for all branches needs {missing.pop()} too.")
        branches = (described[name] for name in self.scheme.branches)
        parts = [embedding * weight[:, None].sqrt() for embedding, weight in branches]
        return functional.normalize(torch.cat(parts, 1)).cpu().numpy()

    @property
    def used_backbones(self) -> list[str]:
        """Signal-level fusion keeps the two networks that it began from only for comparison."""
        return [JOINT] if self.scheme.signals else list(self.backbones)

    @property
    def trained_branches(self) -> list[str]:
        frozen = [name for name, one in self.architecture.backbones.items() if one.is_external]
        return [name for name in self.scheme.branches if name not in frozen]

    def comparable_backbones(self) -> list[str]:
        """Not those that signal-level fusion made up for want of a trained one."""
        if not self.scheme.signals:
            return self.used_backbones
        rgb, depth = (backbones.running_mean(self.backbones[name]) for name in (RGB, DEPTH))
        is_trained = {RGB: rgb.any(), DEPTH: depth.any() and not depth.equal(rgb), JOINT: True}
        return [name for name, trained in is_trained.items() if trained]

    def dimensions(self, branch: str) -> int:
        backbone = self.architecture.backbones.get(branch)
        return backbone.dimensions if backbone else EMBEDDING

    def weights_sha256(self) -> str:
        digest = hashlib.sha256()
        held = (one.module for one in self.backbones.values() if isinstance(one, ModuleBackbone))
        for module in self, *held:
            for tensor in module.state_dict().values():
                digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        return digest.hexdigest()

    def add_confidences(self, widths: Mapping[str, int]) -> None:
        self.confidences.update({name: Confidence(width) for name, width in widths.items()})


def in_parts(frames: Frames) -> Iterator[Part]:
    if not isinstance(frames, Frames) or not len(frames):
        raise DepthgenError(
            "This takes Frames with a face in them. See depthgen.Frames.from_depth."
        )
    if frames.depth and not frames.depth.has_face.all():
        raise NoFaceError(f"Frame {frames.depth.has_face.argmin()} has no face in it.")
    for first in range(0, len(frames), FACES_AT_ONCE):
        rows = slice(first, first + FACES_AT_ONCE)
        yield np.arange(len(frames))[rows], frames[rows]


def _rebatched(parts: Iterable[tuple[Int64Array, Batch]]) -> Iterator[tuple[Int64Array, Batch]]:
    """Joins neighbouring parts that have the same modalities."""
    for names, alike in groupby(parts, lambda part: tuple(part[1])):
        while held := _enough(alike):
            rows, batches = zip(*held, strict=True)
            yield np.concatenate(rows), {n: torch.cat([one[n] for one in batches]) for n in names}


def _enough(parts: Iterator[tuple[Int64Array, Batch]]) -> list[tuple[Int64Array, Batch]]:
    held = []
    for part in parts:
        held.append(part)
        if sum(len(rows) for rows, _ in held) >= FACES_AT_ONCE:
            break
    return held


def stack(extracted: Iterable[tuple[Int64Array, Features]]) -> Features:
    """Each branch's features for all the rows, in rising order of row."""
    if not (parts := list(extracted)):
        return {}
    order = np.argsort(np.concatenate([rows for rows, _ in parts]), kind="stable")
    like = {name: values for _, features in parts for name, values in features.items()}

    def of(name: str, rows: Int64Array, features: Features) -> Tensor:
        missing = like[name].new_full((1, like[name].shape[1]), torch.nan).expand(len(rows), -1)
        return features.get(name, missing)

    return {name: torch.cat([of(name, *part) for part in parts])[order] for name in like}
