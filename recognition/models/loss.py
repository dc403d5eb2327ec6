"""ArcFace (Deng, Guo, Xue and Zafeiriou, CVPR 2019): softmax with a margin on the angle."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from recognition.config import EMBEDDING


def with_margin(cosine: Tensor, margin: float) -> Tensor:
    """cos(angle + margin), in float32, with a finite value and slope at cosines of 1 and -1."""
    cosine = cosine.float()
    sine = (1 - cosine.square()).clamp_min(1e-6).sqrt()
    moved = cosine * math.cos(margin) - sine * math.sin(margin)
    # Past half a turn that would rise again, so the penalty stays at what it was there.
    return torch.where(cosine > -math.cos(margin), moved, cosine + math.cos(margin) - 1)


class ArcFace(nn.Module):
    """With more than `max_classes`, a step uses its batch's classes and a random set of others.

    A `sparse` head gives a gradient for those alone, so a step's cost hardly grows with the people.
    """

    def __init__(
        self,
        classes: int,
        scale: float,
        max_classes: int,
        sparse: bool = False,
        dimensions: int = EMBEDDING,
    ) -> None:
        super().__init__()
        self.centres = nn.Parameter(torch.randn(classes, dimensions).mul_(0.01))
        self.scale, self.max_classes, self.sparse = scale, max_classes, sparse

    def forward(self, embeddings: Tensor, labels: Tensor, margin: float) -> tuple[Tensor, Tensor]:
        """The loss, and the share of the batch that is nearest to its own class."""
        centres: Tensor = self.centres
        if len(centres) > max(self.max_classes, len(labels)):
            priority = torch.rand(len(centres), device=labels.device).index_fill_(0, labels, 2)
            chosen = (
                priority.topk(max(self.max_classes, len(labels)), sorted=False)
                .indices.sort()
                .values
            )
            centres = (
                functional.embedding(chosen, centres, sparse=True)
                if self.sparse
                else centres.index_select(0, chosen)
            )
            labels = torch.searchsorted(chosen, labels)
        lengths = centres.norm(dim=1).clamp_min(1e-12)
        cosines = (
            functional.linear(functional.normalize(embeddings.float()), centres).float() / lengths
        )
        own = labels[:, None]
        logits = self.scale * cosines.scatter(1, own, with_margin(cosines.gather(1, own), margin))
        return functional.cross_entropy(logits, labels), (
            cosines.argmax(1) == labels
        ).float().mean()
