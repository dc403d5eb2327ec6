"""Results as Markdown tables, which also read well in a terminal."""

import re
from collections.abc import Iterable
from typing import Any


def _cell(value: Any) -> str:
    text = f"{value:.1%}" if isinstance(value, float) else str(value)
    # Names come from users' files, and must not become markup or terminal codes.
    return re.sub(r"[|<>\[\]`\\]", r"\\\g<0>", "".join(c if c.isprintable() else " " for c in text))


def markdown(head: Iterable[Any], rows: Iterable[Iterable[Any]]) -> str:
    table = [list(map(_cell, row)) for row in (head, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in table)


def by_way(rank1: float | dict[str, float]) -> dict[str, float]:
    return rank1 if isinstance(rank1, dict) else {"Rank-1": rank1}


def evaluation(facts: dict[str, Any]) -> str:
    rows = {"all": facts}
    if "folds" in facts:
        rows |= {f"fold {number}": fold for number, fold in enumerate(facts["folds"], 1)}
    else:
        for title in "subsets", "poses":
            groups = facts.get(title, {})
            rows |= {
                f"{title[:-1]}: {name}": one for name, one in groups.items() if len(groups) > 1
            }
    ways = list(by_way(facts["rank1"]))
    lines = [
        f"{facts['gallery']:,} people in the gallery, on {facts['data']} data.",
        markdown(
            ["Probes", "Count", *ways],
            ([name, one["probes"], *by_way(one["rank1"]).values()] for name, one in rows.items()),
        ),
        *(
            f"TAR at FAR {far}: {tar:.1%} (threshold {facts['threshold_at_far'][far]})"
            for far, tar in facts["tar_at_far"].items()
        ),
        *(
            f"Mean {name} confidence: {mean:.3f}"
            for name, mean in facts.get("confidence", {}).items()
        ),
    ]
    for name, rank1 in facts.get("baselines", {}).items():
        shown = ", ".join(f"{way} {value:.1%}" for way, value in by_way(rank1).items())
        lines.append(f"Baseline, {name.replace('_', ' ')}: {shown}")
    return "\n".join(lines)


def by_subset(
    title: str, results: Iterable[tuple[str, dict[str, Any], str]], timed: bool = False
) -> str:
    """A row for each name, result and way of scoring."""
    rows, subsets = [], []
    for name, facts, way in results:
        subsets = list(facts["subsets"])
        figures = [one["rank1"][way] for one in (*facts["subsets"].values(), facts)]
        rows.append([name, *figures, *([f"{facts['extraction_ms']:.2f}"] if timed else [])])
    return markdown([title, *subsets, "Total", *["ms a face"] * timed], rows)
