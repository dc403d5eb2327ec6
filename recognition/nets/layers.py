"""What the backbones share."""

import torch
from torch import Tensor, nn

EMBEDDING = 512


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


def embedding_layer(inputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, EMBEDDING, bias=False), nn.BatchNorm1d(EMBEDDING))


def unit(
    inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    """A convolution that keeps the size but for its stride, and batch normalisation."""
    kind = _Depthwise if groups > 1 else nn.Conv2d
    convolution = kind(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return [convolution, nn.BatchNorm2d(outputs)]
