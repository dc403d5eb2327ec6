"""An 80-layer ResNet, for the fusion study of Cui, Han, Shan and Chen (2018).

That paper's text does not give the blocks. These are bottlenecks in stages of 3, 4, 16 and 3, which
is 78 convolutions, and 80 layers with the first convolution and the fully connected one.
"""

from torch import Tensor, nn

from recognition.nets.layers import embedding_layer, unit

_STAGES = ((64, 3), (128, 4), (256, 16), (512, 3))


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
        for stage, (usual, repeats) in enumerate(_STAGES):
            for repeat in range(repeats):
                layers.append(
                    _Bottleneck(now, round(usual * width), 2 if stage and not repeat else 1)
                )
                now = 4 * round(usual * width)
        super().__init__(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), embedding_layer(now))
