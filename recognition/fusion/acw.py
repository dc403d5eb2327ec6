"""Adaptive Confidence Weighting (Chen and others, 2024), equations 3 to 6.

docs/fusion.md lists the choices that the paper leaves open.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

_HIDDEN = 256


@dataclass(frozen=True)
class Schedule:
    learning_rate: float = 0.006
    momentum: float = 0.9
    batch_size: int = 384
    epochs: int = 20
    logit_scale: float = 32.0
    budget: float = 0.3
    first_lambda: float = 0.1
    degraded_copies: int = 1
    seed: int = 0


class Confidence(nn.Sequential):
    """From a backbone's embedding, before it is made unit length, to a number between 0 and 1."""

    def __init__(self, features: int) -> None:
        hidden = nn.Linear(features, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, 1)
        # Standardising suits backbones of any scale, and keeps the embedding's length as a cue.
        super().__init__(
            nn.BatchNorm1d(features, affine=False), *hidden, nn.Sigmoid(), nn.Flatten(0)
        )


def losses(
    cosines: Tensor, confidence: Tensor, labels: Tensor, scale: float
) -> tuple[Tensor, Tensor]:
    """One modality's task loss and confidence loss, each a mean over the batch."""
    c, truth = confidence[:, None], functional.one_hot(labels, cosines.shape[1])
    task = functional.cross_entropy(c * (scale * cosines) + (1 - c) * truth, labels)
    return task, -confidence.clamp_min(1e-12).log().mean()


def next_lambda(current: float, confidence_loss: float, budget: float) -> float:
    """DeVries and Taylor's rule, which steers the confidence loss towards its budget."""
    return current / (1.01 if confidence_loss < budget else 0.99)


def fit(
    embeddings: dict[str, Tensor], labels: Tensor, is_neutral: Tensor, schedule: Schedule
) -> dict[str, Confidence]:
    """Train on cached (N, D) embeddings of any modalities. A row of NaN is a missing sample."""
    present = {name: values[:, 0].isfinite() for name, values in embeddings.items()}
    networks = {name: Confidence(values.shape[1]) for name, values in embeddings.items()}
    centres = {
        name: nn.Parameter(
            _first_centres(values, labels, is_neutral & present[name], present[name])
        )
        for name, values in embeddings.items()
    }
    learned = [*nn.ModuleDict(networks).parameters(), *centres.values()]
    optimiser = torch.optim.SGD(learned, schedule.learning_rate, schedule.momentum)
    weight = schedule.first_lambda
    for _ in range(schedule.epochs):
        for batch in torch.randperm(len(labels)).split(schedule.batch_size):
            terms = []
            for name, values in embeddings.items():
                if len(rows := batch[present[name][batch]]) > 1:
                    cosines = (
                        functional.normalize(values[rows]) @ functional.normalize(centres[name]).T
                    )
                    terms.append(
                        losses(
                            cosines,
                            networks[name](values[rows]),
                            labels[rows],
                            schedule.logit_scale,
                        )
                    )
            if terms:
                task, doubt = map(torch.stack, zip(*terms, strict=True))
                optimiser.zero_grad()
                (task + weight * doubt).sum().backward()
                optimiser.step()
                weight = next_lambda(weight, doubt.mean().item(), schedule.budget)
    return {name: network.eval() for name, network in networks.items()}


def _first_centres(
    values: Tensor, labels: Tensor, is_neutral: Tensor, is_present: Tensor
) -> Tensor:
    """Each class's first neutral image, or failing that its first image."""
    centres = torch.zeros(int(labels.max()) + 1, values.shape[1])
    for usable in is_present, is_neutral:
        for row in usable.nonzero()[:, 0].flip(0).tolist():
            centres[labels[row]] = values[row]
    return functional.normalize(centres)
