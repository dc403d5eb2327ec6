"""From a false accept rate to a threshold, by what is known of how different people score.

A pair's atanh(cosine) is taken to be normal. Its mean and spread start from those of rendered
people, moved by the offset that real frames share. They give way as more people are measured.
"""

import math
from collections.abc import Iterable
from statistics import NormalDist

import torch
from torch import Tensor

import depthgen
from depthgen import DepthgenError, Frames, Recipe
from recognition.config import Impostors
from recognition.fusion.schemes import RGB
from recognition.inference.scores import centring
from recognition.models.recogniser import Recogniser

# How many measured people these beliefs are worth.
_MEAN_WORTH, _SPREAD_WORTH, _RENDERED_WORTH = 4, 12, 100
_MARGIN = 1.06  # on a measured spread, since the far tail is seldom measured
_RENDERED_PEOPLE = 300
_MAX_ROWS, _ROWS_AT_ONCE, _IN_THE_TAIL = 1500, 100, 25
MIN_FALSE_ACCEPT, MAX_FALSE_ACCEPT = 1e-6, 0.5


def measure(probes: Tensor, people: Tensor, entries: Tensor, owners: Tensor) -> Impostors | None:
    """Of unit rows against others, leaving out pairs whose numbers say that they are one person."""
    step = -(-len(probes) // _MAX_ROWS) or 1
    probes, people = probes[::step], people[::step]
    count, total, squares, highest = 0, 0.0, 0.0, probes.new_empty(0)
    for some, own in zip(probes.split(_ROWS_AT_ONCE), people.split(_ROWS_AT_ONCE), strict=True):
        scores = (some @ entries.T).masked_fill_(own[:, None] == owners, -2)
        top = scores.topk(min(_IN_THE_TAIL, len(entries))).values.flatten()
        highest = torch.cat([highest, top[top > -2]])
        thinned = scores[:, :: -(-len(entries) // _MAX_ROWS) or 1]
        z = _z(thinned[thinned > -2])
        count, total, squares = count + len(z), total + float(z.sum()), squares + float(z @ z)
    if not count:
        return None
    mean, pairs = (
        total / count,
        len(probes) * len(entries)
        - int(torch.bincount(owners, minlength=int(people.max()) + 1)[people].sum()),
    )
    spread = math.sqrt(max(squares / count - mean * mean, 0))
    if pairs >= 20 * _IN_THE_TAIL:  # the highest scores are what counts, and may be far from normal
        high = float(_z(highest.topk(_IN_THE_TAIL).values[-1]))
        spread = max(high - mean, 0) / -NormalDist().inv_cdf(_IN_THE_TAIL / pairs)
    return Impostors(mean=mean, spread=spread, people=max(len(people.unique()), 2))


def _z(cosines: Tensor) -> Tensor:
    return cosines.double().clamp(-0.9999, 0.9999).atanh()


def among_rendered(recogniser: Recogniser) -> dict[str, Impostors]:
    """For each branch: people of the built-in head, as a Kinect v2 sees them from the front."""
    if recogniser.impostors is None:
        outputs = "rgb" if recogniser.architecture.inputs.rgb else "depth"
        recipe = Recipe(ids=_RENDERED_PEOPLE, expr=1, views=1, seed=7_654_321, outputs=outputs)  # type: ignore[arg-type]
        frames: Frames = depthgen.open_dataset(recipe, "builtin").frames(slice(None))
        captured = depthgen.simulate(frames, depthgen.Capture(clutter=False))
        people, found = torch.arange(len(frames)), {}
        for name, (rows, _) in recogniser.describe(captured).items():
            found[name] = measure(rows.cpu(), people, rows.cpu(), people)
        recogniser.impostors = {name: one for name, one in found.items() if one}
    return recogniser.impostors


def threshold(
    recogniser: Recogniser,
    branch: str,
    measured: Iterable[Impostors],
    size: tuple[int, int],
    rate: float,
) -> float:
    """The score that a stranger reaches at this rate, among this many people and entries."""
    if not MIN_FALSE_ACCEPT <= rate <= MAX_FALSE_ACCEPT:
        raise DepthgenError(
            f"The false accept rate is a share from {MIN_FALSE_ACCEPT:g} to {MAX_FALSE_ACCEPT:g},"
            f" such as 0.01 for 1 in 100, and not {rate:g}."
        )
    rendered, backbone = (
        among_rendered(recogniser)[branch],
        recogniser.architecture.backbones.get(branch),
    )
    knows_photographs = branch == RGB and backbone is not None and backbone.is_external
    shared = 0 if knows_photographs else rendered.real_shared
    known, (people, entries) = list(measured), size
    sigmas, share = (
        -NormalDist().inv_cdf(rate / max(entries, 1)),
        centring(recogniser, branch, people),
    )

    def needed(mean: float, spread: float, worth: int) -> float:
        variances = [(one.people - 2, (one.spread * _MARGIN) ** 2) for one in known]
        spread = math.sqrt(_pooled([(worth, spread**2), *variances]))
        if share:
            mean, spread = _after_centring(mean, spread, share, people)
        return math.tanh(mean + sigmas * spread)

    usual = math.atanh(shared + (1 - shared) * math.tanh(rendered.mean))
    mean = _pooled([(_MEAN_WORTH, usual), *((one.people - 1, one.mean) for one in known)])
    least = needed(mean, rendered.spread * rendered.real_spread, _SPREAD_WORTH)
    # A varied crowd shares less than one site's people do, but has more lookalikes. That is allowed
    # for, unless the measured people plainly have more in common.
    for one in known:
        if one.mean - rendered.mean > 2 * rendered.spread / math.sqrt(
            math.comb(min(one.people, 8), 2)
        ):
            return least
    return max(least, needed(min(mean, rendered.mean), rendered.spread, _RENDERED_WORTH))


def _after_centring(mean: float, spread: float, share: float, people: int) -> tuple[float, float]:
    """An embedding is what all have in common, and a part of its own that is at random to others'.

    The gallery's mean holds the first, and a little of each enrolled person's own part.
    """
    shared = max(math.tanh(mean), 0)
    common, own = (1 - share) ** 2 * shared, 1 - shared
    of_a_stranger, of_an_entry = 1 + share**2 / people, 1 - (2 * share - share**2) / people
    lengths = math.sqrt((common + own * of_a_stranger) * (common + own * of_an_entry))
    cosine = (common + own * (share**2 - share) / people) / lengths
    deviation = spread * (1 - shared**2) * math.sqrt(of_an_entry) / lengths
    return math.atanh(cosine), deviation / (1 - cosine**2)


def _pooled(values: list[tuple[int, float]]) -> float:
    return sum(worth * value for worth, value in values) / sum(worth for worth, _ in values)
