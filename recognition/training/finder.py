"""Trains the finder's two networks, in rounds that each add the mistakes of the round before."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

import depthgen
from depthgen import FaceModel, Finder, Template
from depthgen.types import Float32Array
from recognition import distributed
from recognition.inference.export import to_onnx
from recognition.models.backbones import unit
from recognition.training.augment import smooth_noise
from recognition.training.finder_examples import Examples, Scenes, for_the_judge, for_the_scan
from recognition.training.run import announce

# Where each round ends, as shares of the scenes and of the samples.
_ROUNDS = (0.2, 0.1), (0.55, 0.4), (0.8, 0.7), (1.0, 1.0)
_BATCH_SIZE, _LEARNING_RATE, _WARM_UP = 256, 0.004, 0.03
_SCAN_BATCH_SIZE = 1024
_TERRAIN_SHARE = 0.03
_TEMPLATE_FACES = 1500


def _networks() -> tuple[nn.Module, nn.Module]:
    def dense(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU(True)]

    scan = nn.Sequential(
        nn.Flatten(),
        *dense(Finder.SCAN.side**2, 192),
        *dense(192, 96),
        *dense(96, 64),
        nn.Linear(64, 4),
    )
    layers: list[nn.Module] = []
    for shape in (1, 24, 5, 2), (24, 48, 3, 2), (48, 48, 3, 1), (48, 96, 3, 2):
        layers += [*unit(*shape), nn.ReLU(True)]
    judge = nn.Sequential(
        *layers, nn.Flatten(), *dense(96 * 16, 192), *dense(192, 128), nn.Linear(128, 11)
    )
    return scan, judge


class _Shards(Dataset[list[Examples]]):
    def __init__(
        self, scenes: Scenes, networks: list[nn.Module] | None, template: Template
    ) -> None:
        self._scenes, self._template = scenes, template
        self._networks = networks and [deepcopy(one).cpu().eval() for one in networks]

    def __getitem__(self, number: int) -> list[Examples]:
        def as_function(network: nn.Module) -> Any:
            @torch.no_grad()
            def call(windows: Float32Array) -> Float32Array:
                return network(torch.from_numpy(windows)).numpy()

            return call

        depthgen.keep_freed_memory()
        finder = None
        if self._networks:
            scan, judge = map(as_function, self._networks)
            finder = Finder(scan, judge, self._template)
        rng, scenes = np.random.default_rng(number), self._scenes[number]
        return [
            Examples(*map(np.concatenate, zip(*(cut(s, finder, rng) for s in scenes), strict=True)))
            for cut in (for_the_scan, for_the_judge)
        ]


def train_finder(
    models: Sequence[FaceModel], out: Path, scenes: int, samples: int, seed: int
) -> None:
    """Writes both networks and the template into `out`. The judge sees `samples` windows."""
    template = depthgen.make_template(models, min(max(scenes // 20, 50), _TEMPLATE_FACES))
    torch.manual_seed(seed)
    on, made = distributed.device(), Scenes(models, scenes, seed)
    networks = [one.to(on, memory_format=torch.channels_last) for one in _networks()]  # type: ignore[call-overload]
    optimisers = [
        torch.optim.AdamW(one.parameters(), weight_decay=0.03, fused=True) for one in networks
    ]
    kept: list[list[Examples]] = [[], []]
    steps, done, step = -(-samples // _BATCH_SIZE), 0, 0
    for scenes_share, samples_share in _ROUNDS:
        shards = range(done, done := max(round(scenes_share * len(made)), 1))
        source = _Shards(made, networks if step else None, template)
        for pair in DataLoader(source, None, sampler=shards, num_workers=depthgen.usable_cores()):
            for own, new in zip(kept, pair, strict=True):
                own.append(Examples(*(part.to(on, copy=True) for part in new)))
        stretch = range(step, step := round(samples_share * steps))
        losses = []
        for own, network, optimiser in zip(kept, networks, optimisers, strict=True):
            own[:] = [Examples(*map(torch.cat, zip(*own, strict=True)))]
            losses.append(_learn(network, optimiser, own[0], stretch, steps))
        announce(
            "Finder: %d%% trained. The losses are %.3f and %.3f.", 100 * samples_share, *losses
        )
    for network, look in zip(networks, (Finder.SCAN, Finder.JUDGE), strict=True):
        example = {"windows": torch.zeros(2, 1, look.side, look.side)}
        plain = network.to("cpu", memory_format=torch.contiguous_format)
        depthgen.write_file(out / look.file, to_onnx(plain, example, ["verdicts"]))
    depthgen.write_file(out / Template.FILE, template.model_dump_json().encode())


def _learn(
    network: nn.Module,
    optimiser: torch.optim.Optimizer,
    examples: Examples,
    some: range,
    steps: int,
) -> float:
    is_scan = examples.targets.shape[1] == 4
    count, recent = (
        _SCAN_BATCH_SIZE if is_scan else _BATCH_SIZE,
        torch.zeros(()).to(examples.targets),
    )
    for step in some:
        rows = torch.randint(len(examples.windows), (count,), device=examples.windows.device)
        windows, targets = examples.windows[rows] / 127, examples.targets[rows]
        _spoil(windows, targets, with_terrain=not is_scan)
        loss = _loss(network(windows), targets)
        progress = (step + 0.5) / steps
        for group in optimiser.param_groups:
            group["lr"] = _LEARNING_RATE * min(progress / _WARM_UP, 1 - progress)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        recent += (loss.detach() - recent) / min(step - some.start + 1, 100)
    return float(recent)


def _loss(said: Tensor, targets: Tensor) -> Tensor:
    is_known, wanted = targets.isfinite(), targets.nan_to_num()
    score = functional.binary_cross_entropy_with_logits(
        said[:, 0], wanted[:, 0], is_known[:, 0].float()
    )
    errors = functional.smooth_l1_loss(said, wanted, reduction="none", beta=0.05) * is_known
    return score + (2 * errors[:, 1:4].sum() + errors[:, 4:].sum()) / len(said)


def _spoil(windows: Tensor, targets: Tensor, with_terrain: bool) -> None:
    """What real cameras and rooms have and rendered ones lack, each in a part of the batch."""
    eighth = len(windows) // 8
    smeared, rough = windows[: 2 * eighth], windows[eighth : 4 * eighth]
    cropped, holed, bare = windows[4 * eighth :].split(eighth)[:3]
    side = windows.shape[2]
    line = torch.linspace(-1, 1, side, device=windows.device)

    def draw(some: Tensor, count: int = 1) -> Tensor:
        return torch.rand(count, len(some), 1, 1, 1, device=windows.device).squeeze(0)

    smeared.lerp_(functional.avg_pool2d(smeared, 3, 1, 1, count_include_pad=False), draw(smeared))
    left, right, top, bottom = 0.45 + draw(cropped, 4)
    outside = (line < -left) | (line > right) | (line[:, None] < -top) | (line[:, None] > bottom)
    cropped.masked_fill_(outside, 1)
    holed.masked_fill_(smooth_noise(holed, side // 2) > 0.9 + 1.2 * draw(holed), 1)
    lumps = smooth_noise(rough, 6) + smooth_noise(rough, side // 2)
    rough += 0.07 * draw(rough) * lumps * (1 - rough.abs()) ** 2
    bare.masked_fill_(bare > 0.65 + 0.2 * draw(bare), 1)
    if not with_terrain:
        return

    # Lumps of no particular shape, as cushions, plants and clothes are.
    terrain = windows[-round(_TERRAIN_SHARE * len(windows)) :]
    across, down, *amounts = draw(terrain, 5)
    heights = 2 * across * line**2 + 1.5 * down * line[:, None] ** 2
    for cells, amount in zip((3, 6, 11), amounts, strict=True):
        heights = heights + 2 * amount / cells * smooth_noise(terrain, cells)
    heights -= heights[..., side // 2, side // 2, None, None].clone()
    terrain[:] = (heights / (heights.abs() + 1)).masked_fill(heights > 1.5, 1)
    targets[-len(terrain) :] = torch.nan
    targets[-len(terrain) :, 0] = 0
