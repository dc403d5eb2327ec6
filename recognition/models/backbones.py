"""The networks that turn one image into an embedding."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from recognition.config import EMBEDDING, Backbone


class GlobalDepthwise(nn.Module):
    """A depthwise convolution as large as its input, written as the weighted sum that it is."""

    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(1, channels, size, size).uniform_(-1, 1) / size)
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, x: Tensor) -> Tensor:
        return (x * self.weight.to(x.dtype)).sum((2, 3)) + self.bias


class _Depthwise(nn.Conv2d):
    """On a CPU it stays in float32, where its gradient is three times as quick as in bfloat16."""

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cuda:
            return super().forward(x)
        with torch.autocast("cpu", enabled=False):
            return super().forward(x.float()).to(x.dtype)


def embedding_layer(inputs: int, dimensions: int = EMBEDDING) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, dimensions, bias=False), nn.BatchNorm1d(dimensions))


def unit(
    inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    """A convolution that keeps the size but for its stride, and batch normalisation."""
    kind = _Depthwise if groups > 1 else nn.Conv2d
    convolution = kind(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return [convolution, nn.BatchNorm2d(outputs)]


_LED3D_WIDTHS = (32, 64, 128, 256)


def _convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs, 2e-5)
    )


class Led3D(nn.Module):
    """`trunk` is the published network up to its 960-d embedding; `embed` takes that to 512."""

    def __init__(self, channels: int = 4, size: int = 128, width: float = 1.0) -> None:
        super().__init__()
        widths = [round(width * usual) for usual in _LED3D_WIDTHS]
        self.blocks = nn.ModuleList(_convolution(*pair) for pair in pairwise([channels, *widths]))
        self.fuse = _convolution(sum(widths), 2 * sum(widths))
        self.gather = GlobalDepthwise(2 * sum(widths), -(-size // 16))
        self.embed = embedding_layer(2 * sum(widths))

    def trunk(self, x: Tensor) -> Tensor:
        # ReLU commutes with a maximum, so it comes after each pool, where there are fewer values.
        scales = []
        for block, stride in zip(self.blocks, (16, 8, 4, None), strict=True):
            x = block(x)
            if stride:
                scales.append(functional.max_pool2d(x, 2 * stride + 1, stride, stride).relu())
            x = functional.max_pool2d(x, 3, 2, 1).relu()
        return self.gather(self.fuse(torch.cat([*scales, x], 1)).relu())

    def forward(self, x: Tensor) -> Tensor:
        return self.embed(self.trunk(x))


# Expansion, channels, repeats and first stride of each run of bottlenecks.
_MOBILE_STAGES = ((2, 64, 5, 2), (4, 128, 1, 2), (2, 128, 6, 1), (4, 128, 1, 2), (2, 128, 2, 1))


class _InvertedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int, expansion: int, stride: int) -> None:
        super().__init__()
        wide, self.is_residual = inputs * expansion, stride == 1 and inputs == outputs
        self.layers = nn.Sequential(
            *(*unit(inputs, wide, 1), nn.ReLU(inplace=True)),
            *(*unit(wide, wide, 3, stride, wide), nn.ReLU(inplace=True)),
            *unit(wide, outputs, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x) if self.is_residual else self.layers(x)


class MobileFaceNet(nn.Sequential):
    def __init__(self, channels: int = 3, size: int = 112, width: float = 1.0) -> None:
        now, last = round(64 * width), round(512 * width)
        layers = [
            *unit(channels, now, 3, 2),
            nn.ReLU(inplace=True),
            *unit(now, now, 3, 1, now),
            nn.ReLU(inplace=True),
        ]
        for expansion, usual, repeats, stride in _MOBILE_STAGES:
            for repeat in range(repeats):
                layers.append(
                    _InvertedResidual(now, round(usual * width), expansion, 1 if repeat else stride)
                )
                now = round(usual * width)
        layers += [
            *unit(now, last, 1),
            nn.ReLU(inplace=True),
            GlobalDepthwise(last, -(-size // 16)),
        ]
        super().__init__(*layers, nn.BatchNorm1d(last), embedding_layer(last))


_RESNET_STAGES = ((64, 3), (128, 4), (256, 16), (512, 3))


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, narrow: int, stride: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(*unit(inputs, narrow, 1), nn.ReLU(inplace=True)),
            *(*unit(narrow, narrow, 3, stride), nn.ReLU(inplace=True)),
            *unit(narrow, 4 * narrow, 1),
        )
        nn.init.zeros_(self.layers.get_parameter("7.weight"))  # each block starts as the identity
        is_same = stride == 1 and inputs == 4 * narrow
        self.shortcut = nn.Sequential(*([] if is_same else unit(inputs, 4 * narrow, 1, stride)))

    def forward(self, x: Tensor) -> Tensor:
        return (self.layers(x) + self.shortcut(x)).relu()


class ResNet80(nn.Sequential):
    """Average pooling ends it, so it takes any size."""

    def __init__(self, channels: int = 3, size: int = 256, width: float = 1.0) -> None:
        now = round(64 * width)
        layers = [*unit(channels, now, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
        for stage, (usual, repeats) in enumerate(_RESNET_STAGES):
            for repeat in range(repeats):
                layers.append(
                    _Bottleneck(now, round(usual * width), 2 if stage and not repeat else 1)
                )
                now = 4 * round(usual * width)
        super().__init__(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), embedding_layer(now))


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*unit(channels, channels, 3), nn.ReLU(True))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x)


class Compact(nn.Sequential):
    """For aligned faces. A place always shows the same part, so little convolution is needed."""

    def __init__(self, channels: int = 4, size: int = 48, width: float = 1.0) -> None:
        half, first, second, hidden = (round(width * usual) for usual in (16, 32, 64, 320))
        places = (-(-(size // 2) // 4)) ** 2
        super().__init__(
            *(nn.Conv2d(channels, half, 4, 2, 1, bias=False), nn.BatchNorm2d(half), nn.ReLU(True)),
            *(*unit(half, first, 3, 2), nn.ReLU(True)),
            _Residual(first),
            *(*unit(first, second, 3, 2), nn.ReLU(True)),
            _Residual(second),
            nn.Flatten(),
            *(embedding_layer(second * places, hidden), nn.ReLU(True)),
            embedding_layer(hidden, Backbone(kind="compact", size=size).dimensions),
        )


class Ensemble(nn.Module):
    """Embeddings side by side, so that a cosine is the weighted mean of the members' own."""

    def __init__(self, members: Sequence[tuple[Backbone, float]]) -> None:
        super().__init__()
        self.members = nn.ModuleList(build(one) for one, _ in members)
        self._shares = [share for _, share in members]

    def forward(self, x: Tensor) -> Tensor:
        pairs = [(one(x), share) for one, share in zip(self.members, self._shares, strict=True)]
        # The length tells how clear the face is.
        length = sum(rows.norm(dim=1, keepdim=True) * share for rows, share in pairs)
        return (
            torch.cat([functional.normalize(rows) * share**0.5 for rows, share in pairs], 1)
            * length
        )


_KINDS: dict[str, Callable[[int, int, float], nn.Module]] = {
    "compact": Compact,
    "led3d": Led3D,
    "mobilefacenet": MobileFaceNet,
    "resnet80": ResNet80,
}


def build(backbone: Backbone) -> nn.Module:
    if backbone.members:
        return Ensemble(backbone.members)
    return _KINDS[backbone.kind](backbone.channels, backbone.size, backbone.width)


def start_from(network: nn.Module, trained: nn.Module) -> None:
    """Copy the weights that fit. A first layer with other channels stays as it was."""
    shapes = {name: value.shape for name, value in network.state_dict().items()}
    fitting = {
        name: value
        for name, value in trained.state_dict().items()
        if shapes.get(name) == value.shape
    }
    network.load_state_dict(fitting, strict=False)


def running_mean(network: nn.Module) -> Tensor:
    """Of the embedding's batch normalisation. It is zero until the network is trained."""
    return [value for name, value in network.named_buffers() if name.endswith("running_mean")][-1]
