"""From embeddings to each probe's score for each person."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from depthgen import DepthgenError
from recognition.fusion.schemes import DEPTH
from recognition.models.recogniser import Description, Features, Recogniser

Described = Mapping[str, Description]  # by branch


def centring(recogniser: Recogniser, branch: str, people: int) -> float:
    """The share of the gallery's mean that is taken off both sides before they are compared.

    Faces from one camera and one population have much in common, and the more people there are,
    the better their mean shows it. Two are too few, and a crop's network keeps its plain cosines.
    """
    is_centred = branch == DEPTH and recogniser.architecture.inputs.is_aligned
    return (people - 1) / (people + 1) if is_centred and people > 2 else 0.0


class Table(NamedTuple):
    """One branch's entries, ready to score against."""

    centre: Tensor
    rows: Tensor
    columns: Tensor  # each row's person

    @classmethod
    def of(cls, rows: Tensor, columns: Tensor, share: float) -> "Table":
        if not share or not len(rows):
            return cls(rows.new_zeros(rows.shape[1]), rows, columns)
        weights = 1 / torch.bincount(columns)[columns]  # so that each person counts once
        centre = share * weights @ rows / weights.sum()
        moved = rows - centre
        return cls(centre, moved.div_(moved.norm(dim=1, keepdim=True).clamp_min_(1e-12)), columns)

    def fill(self, probes: Tensor, best: Tensor) -> None:
        """(N, people) with the cosine of each person's best entry."""
        if self.rows.shape[1] != probes.shape[1]:
            raise DepthgenError("The gallery's embeddings do not have this network's length.")
        scores = functional.normalize(probes - self.centre) @ self.rows.T
        best.scatter_reduce_(1, self.columns.expand_as(scores), scores, "amax", include_self=False)

    def earlier_matches(
        self, probes: Tensor, people: Tensor, least: float
    ) -> list[tuple[int, int, float]]:
        """Where a probe reaches `least` against an earlier person: both people and the score."""
        earlier = (self.columns < people.max()).nonzero()
        if not len(earlier):
            return []
        scores = functional.normalize(probes - self.centre) @ self.rows[: int(earlier[-1]) + 1].T
        # Most probes of a large batch are later than nearly all entries, so this masks few of them.
        doubtful = (self.columns[: scores.shape[1]] >= people.min()).nonzero()[:, 0]
        scores[:, doubtful] -= 3.0 * (self.columns[doubtful] >= people[:, None])
        rows = ((scores.amax(1) >= least) & probes.any(1)).nonzero()[:, 0]
        best, others = scores[rows].max(1)
        return list(
            zip(people[rows].tolist(), self.columns[others].tolist(), best.tolist(), strict=True)
        )


def as_one_attempt(features: Features) -> Features:
    """One row for each branch. A clearer face has longer features, and counts for more."""
    merged = {}
    for name, rows in features.items():
        weights = rows.norm(dim=1, keepdim=True).nan_to_num().square()
        merged[name] = (rows.nan_to_num() * weights).sum(0, keepdim=True) / weights.sum()
    return merged


def fuse(cosines: Mapping[str, Tensor], probes: Described | None = None) -> Tensor:
    """The branches' cosines, weighted as the probes' descriptions say, or else equally.

    Dividing by the weights that took part keeps the ranking, and lets one threshold serve all.
    """
    if len(cosines) == 1 and all(one.weight.all() for one in (probes or {}).values()):
        return next(iter(cosines.values()))
    each = torch.stack(list(cosines.values()))
    shares = each.isfinite().float()
    if probes:
        shares *= torch.stack([probes[name].weight for name in cosines])[..., None]
    return (each.nan_to_num() * shares).sum(0) / shares.sum(0)
