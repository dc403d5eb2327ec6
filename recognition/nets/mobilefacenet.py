"""MobileFaceNet (Chen, Liu, Gao and Han, 2018), with a 512-d output.

It has ReLU where the paper has PReLU, whose gradient alone doubles the cost of a step on a CPU.
"""

from torch import Tensor, nn

from recognition.nets.layers import GlobalDepthwise, embedding_layer, unit

# Expansion, channels, repeats and first stride of each run of bottlenecks.
_STAGES = ((2, 64, 5, 2), (4, 128, 1, 2), (2, 128, 6, 1), (4, 128, 1, 2), (2, 128, 2, 1))


class _Bottleneck(nn.Module):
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
        for expansion, usual, repeats, stride in _STAGES:
            for repeat in range(repeats):
                layers.append(
                    _Bottleneck(now, round(usual * width), expansion, 1 if repeat else stride)
                )
                now = round(usual * width)
        layers += [
            *unit(now, last, 1),
            nn.ReLU(inplace=True),
            GlobalDepthwise(last, -(-size // 16)),
        ]
        super().__init__(*layers, nn.BatchNorm1d(last), embedding_layer(last))
