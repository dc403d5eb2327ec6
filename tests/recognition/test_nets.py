import math

import pytest
import torch
from torch import nn
from torch.nn import functional

from recognition import Backbone
from recognition.models.backbones import Ensemble, Led3D, MobileFaceNet, ResNet80
from recognition.models.loss import ArcFace, with_margin


def count(network, skip="nothing"):
    return sum(p.numel() for name, p in network.named_parameters() if not name.startswith(skip))


def test_led3d_has_the_published_parameters():
    assert count(Led3D(3), skip="embed") == 4_600_416
    assert count(Led3D(4), skip="embed") == 4_600_416 + 288


def test_led3d_equals_a_plain_port():
    torch.manual_seed(0)
    network, x = Led3D().eval(), torch.randn(2, 4, 128, 128)
    y, scales = x, []
    for block, pool in zip(
        network.blocks, [(33, 16, 16), (17, 8, 8), (9, 4, 4), (3, 2, 1)], strict=True
    ):
        y = block(y).relu()
        scales.append(functional.max_pool2d(y, *pool))
        y = functional.max_pool2d(y, 3, 2, 1)
    y = network.fuse(torch.cat(scales, 1)).relu()
    y = functional.conv2d(y, network.gather.weight.transpose(0, 1), network.gather.bias, groups=960)
    assert torch.allclose(network.trunk(x), y.flatten(1), atol=1e-5)
    assert network(x).shape == (2, 512)


def test_an_ensembles_cosine_is_the_weighted_mean_of_its_members():
    torch.manual_seed(0)
    shares = [
        (Backbone(kind="compact", size=18, width=width), share)
        for width, share in [(0.5, 0.7), (0.3, 0.3)]
    ]
    network, x = Ensemble(shares), torch.randn(2, 4, 18, 18)
    whole, first, second = (
        torch.cosine_similarity(*one.eval()(x), 0).item() for one in (network, *network.members)
    )
    assert whole == pytest.approx(0.7 * first + 0.3 * second, abs=1e-5)


def test_the_other_backbones_have_their_published_size():
    mobile, deep = MobileFaceNet(), ResNet80()
    layers = [
        n
        for n, m in deep.named_modules()
        if isinstance(m, nn.Conv2d | nn.Linear) and "shortcut" not in n
    ]
    assert count(mobile) == pytest.approx(1.2e6, rel=0.02)  # 0.99 million with a 128-d output
    assert len(layers) == 80
    assert (
        mobile(torch.zeros(2, 3, 112, 112)).shape
        == deep(torch.zeros(2, 3, 64, 64)).shape
        == (2, 512)
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_the_margin_is_finite_at_cosines_of_one(dtype):
    cosines = torch.tensor([-1, 1, 1.01, -1.01], dtype=dtype, requires_grad=True)
    (moved := with_margin(cosines, 0.5)).sum().backward()
    assert moved.isfinite().all()
    assert cosines.grad.isfinite().all()


def test_arcface_follows_its_formula_and_never_rewards_a_wider_angle():
    torch.manual_seed(0)
    head, x, labels = ArcFace(7, 30, 100), torch.randn(5, 512), torch.tensor([0, 3, 3, 6, 1])
    angles = functional.cosine_similarity(x[:, None], head.centres, dim=2).acos()
    expected = functional.cross_entropy(
        30 * (angles + 0.5 * functional.one_hot(labels, 7)).cos(), labels
    )
    assert head(x, labels, 0.5)[0].item() == pytest.approx(expected.item(), rel=1e-5)
    assert (with_margin(torch.linspace(0, math.pi, 200).cos(), 0.5).diff() <= 1e-6).all()


def test_a_sampled_head_keeps_the_batchs_classes_and_touches_few_others():
    torch.manual_seed(0)
    head, labels = ArcFace(5000, 30, 64), torch.tensor([4999, 7, 7, 1234])
    loss, accuracy = head(head.centres[labels].detach(), labels, 0.5)
    loss.backward()
    assert accuracy == 1
    assert 60 <= head.centres.grad.any(1).sum() <= 64
