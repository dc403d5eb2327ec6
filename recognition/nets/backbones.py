"""The table of backbones."""

from collections.abc import Callable

from torch import nn

from recognition.design import Backbone
from recognition.nets.led3d import Led3D
from recognition.nets.mobilefacenet import MobileFaceNet
from recognition.nets.resnet import ResNet80

_KINDS: dict[str, Callable[[int, int, float], nn.Module]] = {
    "led3d": Led3D,
    "mobilefacenet": MobileFaceNet,
    "resnet80": ResNet80,
}


def build(backbone: Backbone) -> nn.Module:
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
