"""Every probe against a gallery that holds its person, and any strangers against the same."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn

import depthgen
from depthgen import DepthgenError, NoFaceError, Output, Preparation
from depthgen.types import Int64Array, Location, Progress, no_progress
from recognition import distributed
from recognition.captures import table
from recognition.captures.layouts import Data, Folds, open_data
from recognition.checkpoint import Network, open_network
from recognition.collection import Collection
from recognition.config import DataConfig
from recognition.evaluation.degrade import Degradation
from recognition.evaluation.metrics import Tally
from recognition.fusion.schemes import JOINT, SCORE, SINGLE
from recognition.inference.enrolment import describe
from recognition.inference.gallery import Gallery
from recognition.inference.scores import fuse
from recognition.models.recogniser import Features, Recogniser, input_shapes
from recognition.provenance import shared_people
from recognition.rendered import Rendered
from recognition.results import NAMED, Evaluation, OpenSet, Rank1

log = logging.getLogger("depthgen")

SUM = "sum"
_RAW_PIXELS = 32


def evaluate(
    run: Network,
    data: Data,
    *,
    baselines: bool = False,
    plots: Location | None = None,
    gamma: float = 1.0,
    scale: float = 1.0,
    preparation: Preparation | None = None,
    threshold: float | None = None,
    false_accept: float | None = None,
    progress: Progress = no_progress,
    **settings: Any,
) -> Evaluation:
    """Rank-1, CMC and TAR at FAR.

    `run` is a run, or an ONNX file or torch module that takes depth prepared by `preparation`.
    `gamma` and `scale` darken and shrink the probes. `plots` is a folder for `cmc.png` and
    `roc.png`. With strangers, it also measures `identify`'s rule, at its `false_accept` rate or
    `threshold`. The `settings` are those of `DataConfig`.
    """
    names = ["cmc.png", "roc.png"] if plots else []
    outputs = [Output(depthgen.local_path(plots or "") / name, is_named=False) for name in names]
    network, metadata = open_network(run, preparation, finished=False)
    if gamma != 1 and not network.architecture.inputs.rgb:
        raise DepthgenError("--gamma has no effect on a network that sees no colour. Leave it out.")
    degradation = Degradation(gamma, scale, scale)
    (folds,) = open_data(
        [data], DataConfig.gather(None, settings), [run], network.architecture.inputs.modalities
    )
    has_strangers = (strangers := folds[0].labels.is_stranger) is not None and strangers.any()
    if not has_strangers and (threshold, false_accept) != (None, None):
        raise DepthgenError(
            "A threshold or a false accept rate needs captures with the role stranger."
        )
    tested, overlap = [one for fold in folds for one in fold.tested()], None
    if metadata:
        overlap, at = shared_people(tested, metadata.trained_on), metadata.position
        if not metadata.is_finished:
            log.warning("The run is unfinished: step %d of %d.", at.step, at.steps)
        if overlap is None:
            log.warning(
                "Only the account that trained it can tell if these people were in its data."
            )
        elif overlap:
            log.warning(
                "%d test identities overlap the training ones, so these figures are too high.",
                overlap,
            )

    test = _Test(network.to(distributed.device()), folds, degradation, progress)
    plain = _baselines(network) if baselines else {}
    own, first = test.tallies[network.architecture.scheme], folds[0]
    result = Evaluation(
        **vars(test.rank1()),
        gallery=test.people,
        data="synthetic" if first.capture else "real",
        model=first.dataset.model.name if isinstance(first, Rendered) else None,
        subsets=test.by_group("subsets"),
        poses=test.by_group("poses"),
        folds=list(test.by_group("folds").values()) if len(folds) > 1 else [],
        cmc=own.cmc(),
        tar_at_far=own.verification()[0],
        threshold_at_far=own.verification()[1],
        confidence={
            name: torch.cat(found).mean().item() for name, found in test.confidences.items()
        },
        baselines={name: _Test(one, folds, degradation).rank1() for name, one in plain.items()},
        overlapping_identities=overlap,
        finished=metadata.is_finished if metadata else True,
        no_face=test.no_face,
        open_set=test.open_set(first, test.gallery.threshold(false_accept, threshold))
        if has_strangers
        else None,
    )
    if outputs:
        from recognition.evaluation.plots import curves

        for output, picture in zip(outputs, curves(test.tallies), strict=True):
            output.write(picture)
    return result


class _Test:
    """Only the probes are degraded. A probe that cannot be scored counts as wrong."""

    def __init__(
        self,
        network: Recogniser,
        folds: Folds,
        degradation: Degradation,
        progress: Progress = no_progress,
    ) -> None:
        self._network, self.people, self.no_face = network, 0, 0
        self._best: list[
            torch.Tensor
        ] = []  # (N, 2) each probe's best score, and whether it is right
        self.tallies: dict[str, Tally] = defaultdict(Tally)  # by way of scoring
        self.confidences: dict[str, list[torch.Tensor]] = defaultdict(list)
        self._groups: dict[str, list[Any]] = defaultdict(list)  # each probe's, by kind of group
        done, total = 0, sum(fold.labels.is_probe.sum() for fold in folds)
        for number, fold in enumerate(folds):
            labels = fold.labels
            probes, enrolled = np.flatnonzero(labels.is_probe), labels.is_gallery.sum()
            if not enrolled or not len(probes):
                raise DepthgenError(
                    f"A test needs a gallery and probes; there are {enrolled} and {len(probes)}."
                )
            gallery = self.gallery = _enrolled(network, fold)
            columns = {name: column for column, name in enumerate(gallery.names)}
            spelt = list(map(table.name, labels.names))  # as a gallery keeps them
            self.people = max(self.people, len(columns))
            progress(done, total)
            parts = fold.read(probes, network.architecture.inputs)
            degraded = ((rows, degradation.apply(frames)) for rows, frames in parts)
            extracted = network.extract(degraded, fast=True, compare=True)
            for rows, features in chain(extracted, self._faceless(fold, probes)):
                truth = torch.tensor([columns[spelt[one]] for one in labels.person[rows]])
                for method, scores in self._scores(gallery, features).items():
                    truth = truth.to(scores.device)
                    self.tallies[method].add(scores, truth, total / len(folds) / len(probes))
                best, chosen = scores.nan_to_num(-2.0).max(1)  # the run's own method comes last
                self._best.append(torch.stack([best, chosen == truth], 1))
                for title, (names, group) in labels.groups.items():
                    self._groups[title].append(np.array(names, object)[group[rows]])
                self._groups["folds"].append(np.full(len(rows), str(number), object))
                progress(done := done + len(rows), total)
        self._names = {
            title: dict.fromkeys(n for f in folds for n in f.labels.groups[title][0])
            for title in labels.groups
        }
        self._names["folds"] = dict.fromkeys(map(str, range(len(folds))))

    def _faceless(
        self, fold: Collection, probes: Int64Array
    ) -> Iterator[tuple[Int64Array, Features]]:
        """Features that match nobody, for those probes that reading has left out."""
        rows, network = np.intersect1d(probes, list(fold.problems)).astype(np.int64), self._network
        self.no_face += len(rows)
        if len(rows):
            shapes = input_shapes(network.architecture.inputs, 1)
            with torch.no_grad():
                like = network(
                    {n: torch.zeros(s, device=network.device) for n, s in shapes.items()}, True
                )
            yield rows, {name: (x * torch.nan).expand(len(rows), -1) for name, x in like.items()}

    def open_set(self, data: Collection, threshold: float) -> OpenSet:
        assert data.labels.is_stranger is not None
        names, described = describe(self._network, data, data.labels.is_stranger, fast=True)
        answers = self.gallery.decide(described, names, 1, threshold) if names else []
        count, (best, is_right) = int(data.labels.is_stranger.sum()), torch.cat(self._best).T
        right, wrong = (
            float(((best >= threshold) & (is_right == x)).float().mean()) for x in (1, 0)
        )
        return OpenSet(
            sum(one.status == NAMED for one in answers) / count, right, wrong, threshold, count
        )

    def _scores(self, gallery: Gallery, features: Features) -> dict[str, torch.Tensor]:
        network = self._network
        described = network.weigh(features)
        for name in network.confidences:
            if name in described:
                self.confidences[name].append(
                    described[name].weight[described[name].embedding.any(1)]
                )
        cosines = gallery.cosines(described)
        own = {network.architecture.scheme: fuse(cosines, described)}
        nothing = torch.full_like(own[network.architecture.scheme], torch.nan)
        names = [name for name in network.comparable_backbones() if name != JOINT]
        alone = {name: cosines.get(name, nothing) for name in names if SINGLE not in own}
        return alone | ({SUM: fuse(alone)} if len(alone) > 1 else {}) | own

    def rank1(self, chosen: Any = slice(None)) -> Rank1:
        found = {method: tally.cmc(chosen)[0] for method, tally in self.tallies.items()}
        scheme, count = (
            self._network.architecture.scheme,
            len(np.concatenate(self._groups["folds"])[chosen]),
        )
        return Rank1(found[scheme], count, {} if scheme == SINGLE else found)

    def by_group(self, title: str) -> dict[str, Rank1]:
        if title not in self._names:
            return {}
        group = np.concatenate(self._groups[title])
        members = {name: np.flatnonzero(group == name) for name in self._names[title]}
        return {name: self.rank1(chosen) for name, chosen in members.items() if len(chosen)}


def _enrolled(network: Recogniser, data: Collection) -> Gallery:
    """A person whose gallery captures show no face stays in it, and matches nothing."""
    gallery, labels = Gallery(network), data.labels
    names, described = describe(network, data, labels.is_gallery, fast=True, compare=True)
    missed = [row for row in sorted(data.problems) if labels.is_gallery[row]]
    if not names:
        raise NoFaceError(f"No gallery capture has a face. {data.problems[missed[0]].message}")
    for row in missed:
        log.warning("%s It is left out of the gallery.", data.problems[row].message)
    gallery.enrol(names, described)
    gallery.enrol([labels.names[labels.person[row]] for row in missed], {})
    return gallery


def _baselines(network: Recogniser) -> dict[str, Recogniser]:
    """What can be had with no training, to put a result in proportion."""
    architecture = network.architecture
    pool = nn.Sequential(nn.AdaptiveAvgPool2d(_RAW_PIXELS), nn.Flatten())
    own = {name: architecture.backbones[name] for name in architecture.inputs.modalities}
    summed = {"scheme": SCORE if len(own) > 1 else SINGLE, "backbones": own, "rgb_weight": 0.5}
    found = {
        "raw_pixels": Recogniser(architecture.model_copy(update=summed), dict.fromkeys(own, pool))
    }
    found["raw_pixels"].with_mirror_image = False
    if not any(backbone.is_external for backbone in own.values()):
        with torch.random.fork_rng():
            torch.manual_seed(0)
            found["untrained"] = Recogniser(architecture).eval().to(distributed.device())
    return found
