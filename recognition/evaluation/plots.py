"""Figures, as PNG bytes."""

from io import BytesIO
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from recognition.evaluation.protocol import Outcome


def _png(figure: Figure) -> bytes:
    figure.savefig(file := BytesIO(), format="png", dpi=110)
    return file.getvalue()


def _axes(figure: Figure, place: int, x: str, y: str) -> Any:
    axes = figure.add_subplot(place, xlabel=x, ylabel=y)
    axes.grid(alpha=0.3)
    return axes


def curves(outcome: Outcome) -> dict[str, bytes]:
    """`cmc.png` and `roc.png`, with a line for each way of scoring."""
    cmc, roc = (Figure((5, 3.8), layout="constrained") for _ in range(2))
    ranks = _axes(cmc, 111, "Rank", "Identification rate")
    rates = _axes(roc, 111, "False accept rate", "True accept rate")
    for name, tally in outcome.tallies.items():
        ranks.plot(range(1, len(tally.cmc()) + 1), tally.cmc(), ".-", label=name)
        rates.plot(*tally.roc(), label=name)
    ranks.xaxis.set_major_locator(MaxNLocator(integer=True))
    rates.set(xscale="log", xlim=(1e-4, 1))
    if len(outcome.tallies) > 1:
        ranks.legend()
        rates.legend()
    return {"cmc.png": _png(cmc), "roc.png": _png(roc)}


def confidence(sweeps: dict[str, dict[float, dict[str, Any]]]) -> bytes:
    """Each modality's mean confidence against each swept setting."""
    figure = Figure((4.2 * len(sweeps), 3.4), layout="constrained")
    titles = {"gamma": "Gamma (lower is darker)", "scale": "Scale (lower is farther)"}
    for column, (setting, results) in enumerate(sweeps.items()):
        axes = _axes(figure, 101 + 10 * len(sweeps) + column, titles[setting], "Mean confidence")
        for name in next(iter(results.values()))["confidence"]:
            axes.plot(
                list(results),
                [facts["confidence"][name] for facts in results.values()],
                "o-",
                label=name,
            )
        axes.set(ylim=(0, 1))
        axes.legend()
    return _png(figure)
