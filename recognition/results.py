"""What the API returns. Each prints as a Markdown table, which also reads well in a terminal."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from depthgen.types import Float32Array

if TYPE_CHECKING:
    from depthgen import Face

DEFAULT_FALSE_ACCEPT = 0.01
DEFAULT_TOP = 3
NAMED, UNKNOWN, NO_FACE, UNREADABLE = "named", "unknown", "no face", "unreadable"


def _cell(value: Any) -> str:
    text = f"{value:.1%}" if isinstance(value, float) else str(value)
    # Names come from users' files, and must not become markup or terminal codes.
    return re.sub(r"[|<>\[\]`\\]", r"\\\g<0>", "".join(c if c.isprintable() else " " for c in text))


def markdown(head: Iterable[Any], rows: Iterable[Iterable[Any]]) -> str:
    table = [list(map(_cell, row)) for row in (head, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in table)


@dataclass(frozen=True)
class Rank1:
    """The share of some probes whose best match is their own person."""

    rank1: float
    probes: int
    # For a fused run: by `rgb` and `depth` alone, by their `sum`, and under its scheme's name.
    by_method: dict[str, float]

    def as_json(self) -> dict[str, Any]:
        return {"rank1": self.by_method or self.rank1, "probes": self.probes}

    def figures(self) -> dict[str, float]:
        return self.by_method or {"Rank-1": self.rank1}


@dataclass(frozen=True)
class OpenSet:
    """Under `identify`'s own rule."""

    false_accept: float  # the share of strangers' captures that get a name
    true_accept: float  # the share of probes that get their own
    wrong_name: float  # the share of probes that get another's
    threshold: float
    strangers: int  # captures


@dataclass(frozen=True)
class Evaluation(Rank1):
    """Over several folds, each fold counts equally in every figure."""

    gallery: int  # people
    data: str  # synthetic or real
    model: str | None  # the face model behind synthetic data
    subsets: dict[str, Rank1]
    poses: dict[str, Rank1]
    folds: list[Rank1]
    cmc: list[float]
    tar_at_far: dict[str, float]  # at the rates that there are enough pairs to measure
    threshold_at_far: dict[str, float]
    confidence: dict[str, float]  # under ACW, each modality's mean
    baselines: dict[str, Rank1]
    overlapping_identities: int | None  # None where there is no telling who was trained on
    finished: bool
    no_face: int = 0  # probes, which count as wrong
    open_set: OpenSet | None = None  # if there are strangers

    def as_json(self) -> dict[str, Any]:
        found = {key: value for key, value in vars(self).items() if key != "by_method"}
        found |= super().as_json() | {"folds": [fold.as_json() for fold in self.folds]}
        for title in "subsets", "poses":
            found[title] = {name: one.as_json() for name, one in found[title].items()}
        found["baselines"] = {name: one.as_json()["rank1"] for name, one in self.baselines.items()}
        found["open_set"] = self.open_set and asdict(self.open_set)
        optional = "poses", "folds", "confidence", "baselines", "open_set"
        return {key: value for key, value in found.items() if value or key not in optional}

    def __str__(self) -> str:
        rows: dict[str, Rank1] = {"all": self}
        rows |= {f"fold {number}": fold for number, fold in enumerate(self.folds, 1)}
        for title, groups in ("subset", self.subsets), ("pose", self.poses):
            rows |= {f"{title}: {name}": one for name, one in groups.items() if len(groups) > 1}
        model = f" from the model {_cell(self.model)}" if self.model else ""
        lines = [
            f"{self.gallery:,} people in the gallery, on {self.data} data{model}.",
            markdown(
                ["Probes", "Count", *self.figures()],
                ([name, one.probes, *one.figures().values()] for name, one in rows.items()),
            ),
        ]
        for far, tar in self.tar_at_far.items():
            lines.append(f"TAR at FAR {far}: {tar:.1%} (threshold {self.threshold_at_far[far]})")
        if not self.tar_at_far:
            lines.append("There are too few pairs to measure a false accept rate.")
        if self.no_face:
            lines.append(f"Probes with no face, which count as wrong: {self.no_face:,}")
        if found := self.open_set:
            lines.append(
                f"At the threshold {found.threshold:.3f}, {found.false_accept:.1%} of"
                f" {found.strangers:,} strangers' captures get a name. Of the probes,"
                f" {found.true_accept:.1%} get their own and {found.wrong_name:.1%} another's."
            )
        lines += [f"Mean {name} confidence: {mean:.3f}" for name, mean in self.confidence.items()]
        for name, one in self.baselines.items():
            shown = ", ".join(f"{method} {value:.1%}" for method, value in one.figures().items())
            lines.append(f"Baseline, {name.replace('_', ' ')}: {shown}")
        return "\n".join(lines)


@dataclass(frozen=True)
class Match:
    identity: str
    score: float


@dataclass(frozen=True)
class Identification:
    probe: str
    status: str  # named, unknown, no face or unreadable
    identity: str | None = None  # None unless it is named
    matches: list[Match] = field(default_factory=list)  # the best first
    confidence: dict[str, float] = field(default_factory=dict)  # under ACW, each modality's
    problem: str | None = None  # why it was not scored


@dataclass(frozen=True)
class Identifications:
    threshold: float
    results: list[Identification]
    unreadable: list[str] = field(default_factory=list)  # what is wrong with each such probe

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        rows = [
            [
                one.probe,
                one.identity or one.status,
                ", ".join(f"{match.identity} {match.score:.2f}" for match in one.matches),
                ", ".join(f"{name} {value:.2f}" for name, value in one.confidence.items()),
            ]
            for one in self.results
        ]
        columns = 4 if any(one.confidence for one in self.results) else 3
        head = ["Probe", "Identity", "Best matches", "Confidence"]
        table = markdown(head[:columns], (row[:columns] for row in rows))
        return f"{table}\nA name needs a score of {self.threshold:.3f}."


@dataclass(frozen=True)
class Comparison:
    score: float
    same: bool
    threshold: float

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        verdict = "The same person" if self.same else "Not shown to be the same person"
        return f"{verdict}: the score is {self.score:.3f}, and a match needs {self.threshold:.3f}."


@dataclass(frozen=True)
class Lookalike:
    name: str
    other: str  # who was enrolled before
    score: float


@dataclass(frozen=True)
class Enrolment:
    """What a stored gallery holds after a change."""

    people: int
    entries: int
    added: list[str]
    removed: list[str]
    lookalikes: list[Lookalike]
    threshold: float  # at the default false accept rate

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        lines = [
            f"{_cell(one.name)} looks like {_cell(one.other)} ({one.score:.2f}), and may be"
            " enrolled twice."
            for one in self.lookalikes
        ]
        lines += [f"Erased {_cell(name)}." for name in self.removed]
        held = f"People: {self.people:,}. Entries: {self.entries:,}."
        return "\n".join([*lines, f"{held} A name needs a score of {self.threshold:.3f}."])


@dataclass(frozen=True)
class Detection:
    file: str
    faces: "list[Face]"  # the surest first
    problem: str | None = None  # if it could not be read


@dataclass(frozen=True)
class Detections:
    results: list[Detection]

    @property
    def unreadable(self) -> list[str]:
        return [one.problem for one in self.results if one.problem]

    def as_json(self) -> dict[str, Any]:
        def plain(face: "Face") -> dict[str, Any]:
            return {key: x for key, x in vars(face).items() if key != "head_to_camera"}

        return {
            "results": [vars(one) | {"faces": list(map(plain, one.faces))} for one in self.results]
        }

    def __str__(self) -> str:
        rows: list[list[str]] = []
        for one in self.results:
            for face in one.faces:
                values = *face.nose, face.yaw_deg, face.pitch_deg, face.roll_deg
                rows.append([one.file, *(str(round(x)) for x in values), f"{face.score:.2f}"])
            if not one.faces:
                rows.append([one.file, *[""] * 6, UNREADABLE if one.problem else NO_FACE])
        return markdown(["File", "Nose u", "v", "mm", "Yaw", "Pitch", "Roll", "Score"], rows)


class Embeddings(NamedTuple):
    """Row for row."""

    embeddings: Float32Array  # (N, D) unit rows, and zeros where there is no face
    names: list[str]  # of the people
    sources: list[str]  # the file, the index's row or the dataset's sample


@dataclass(frozen=True)
class Study:
    results: dict[str, Evaluation]  # by model, scheme or condition
    table: str
    json: dict[str, Any]  # as in results.json

    def as_json(self) -> dict[str, Any]:
        return self.json

    def __str__(self) -> str:
        return self.table
