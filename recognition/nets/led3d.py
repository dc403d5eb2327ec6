"""Led3D (Mu, Huang, Hu, Sun and Wang, CVPR 2019), a small network for low-quality depth."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from recognition.nets.layers import GlobalDepthwise, embedding_layer

_WIDTHS = (32, 64, 128, 256)


def _convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs, 2e-5)
    )


class Led3D(nn.Module):
    """`trunk` is the published network up to its 960-d embedding; `embed` takes that to 512."""

    def __init__(self, channels: int = 4, size: int = 128, width: float = 1.0) -> None:
        super().__init__()
        widths = [round(width * usual) for usual in _WIDTHS]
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
