"""The baseline for training."""

import torch
from torch import nn
from torch.nn import functional


class PlainLed3D(nn.Module):
    """Layer for layer as published, in float32."""

    def __init__(self, classes):
        super().__init__()
        pairs = (4, 32), (32, 64), (64, 128), (128, 256), (480, 960)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(a, b, 3, 1, 1, bias=False), nn.BatchNorm2d(b), nn.ReLU())
            for a, b in pairs
        )
        self.head = nn.Sequential(
            nn.Conv2d(960, 960, 8, groups=960),
            nn.Flatten(),
            nn.Linear(960, 512),
            nn.Linear(512, classes),
        )

    def forward(self, x):
        scales = []
        for block, stride in zip(self.blocks, (16, 8, 4, 0), strict=False):
            x = block(x)
            scales += [functional.max_pool2d(x, 2 * stride + 1, stride, stride)] if stride else []
            x = functional.max_pool2d(x, 3, 2, 1)
        return self.head(self.blocks[4](torch.cat([*scales, x], 1)))
