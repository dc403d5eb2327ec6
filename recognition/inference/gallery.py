"""Enrolled faces, the scores of probes against them, and the decision."""

import hashlib
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

import depthgen
from depthgen import DepthgenError, Frames
from depthgen.types import Location
from recognition.captures import table
from recognition.captures.camera import Known
from recognition.checkpoint import PRETRAINED, Network, load_recogniser
from recognition.config import Impostors
from recognition.inference import gallery_file, impostors
from recognition.inference.gallery_file import MAX_ENTRIES, MAX_NAME_LENGTH, Entries, Header, Stored
from recognition.inference.scores import Described, Table, as_one_attempt, centring, fuse
from recognition.models.recogniser import Description, Recogniser, in_parts, stack
from recognition.results import (
    DEFAULT_FALSE_ACCEPT,
    DEFAULT_TOP,
    NAMED,
    NO_FACE,
    UNKNOWN,
    Identification,
    Lookalike,
    Match,
)

_SCORES_AT_ONCE = 10_000_000
_MAX_CHANGES = 0.02  # the share of a gallery that may change before its people are measured again


class Gallery:
    """People's embeddings. A person's score is that of their best entry."""

    def __init__(self, recogniser: Network = PRETRAINED) -> None:
        if not isinstance(recogniser, Recogniser):
            recogniser = load_recogniser(recogniser)
        self.recogniser = recogniser
        self.cameras: set[Known] = set()  # that the commands read its frames with
        self._columns: dict[str, int] = {}
        self._entries: Entries = {}
        self._tables: dict[str, Table] = {}  # made when they are needed
        self._enrolled: dict[str, Impostors] = {}  # how they score against each other
        self._changes = 0  # entries that have come or gone since that was measured
        self._calibrated: dict[str, Impostors] = {}
        self._revision: str | None = None  # of the file that it last agreed with

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    @property
    def entries(self) -> int:
        return max((len(rows) for rows, _ in self._entries.values()), default=0)

    def add(self, name: str | Sequence[str], frames: Frames) -> list[Lookalike]:
        """Enrol frames of one person, or with a name for each, of several.

        Returns those who would have been given another's name.
        """
        described = self.recogniser.describe(frames)
        names = [name] * len(frames) if isinstance(name, str) else list(name)
        if len(names) != len(frames):
            raise DepthgenError(f"There are {len(names)} names for {len(frames)} frames.")
        self.enrol(names, described)
        return self.lookalikes(names, described)

    def enrol(self, names: Sequence[str], described: Described) -> None:
        """`add` for faces that are described already."""
        names = list(map(_checked, names))
        if self.entries + len(names) > MAX_ENTRIES:
            raise DepthgenError(f"A gallery holds up to {MAX_ENTRIES:,} entries.")
        columns = torch.tensor([self._columns.setdefault(n, len(self._columns)) for n in names])
        for branch, (embedding, _) in described.items():
            is_there = embedding.any(1)
            rows, people = embedding[is_there].float(), columns.to(embedding.device)[is_there]
            old_rows, old_people = self._entries.get(branch, (rows[:0], people[:0]))
            # Enrolling a frame again adds nothing, so a command can safely be repeated.
            own, is_new = torch.isin(old_people, people), torch.ones_like(people, dtype=torch.bool)
            for row in torch.isin(people, old_people).nonzero()[:, 0].tolist():
                alike = old_rows[own][old_people[own] == people[row]] @ rows[row]
                is_new[row] = alike.max() < 0.9999
            self._entries[branch] = (
                torch.cat([old_rows, rows[is_new]]),
                torch.cat([old_people, people[is_new]]),
            )
        self._tables, self._changes = {}, self._changes + len(names)

    def remove(self, name: str) -> None:
        if (name := table.name(name)) not in self._columns:
            raise DepthgenError(f"{name!r} is not in the gallery.")
        gone, before = self._columns.pop(name), self.entries
        self._columns = {other: column for column, other in enumerate(self._columns)}
        for branch, (entries, columns) in self._entries.items():
            kept = columns != gone
            self._entries[branch] = entries[kept], (columns - (columns > gone).long())[kept]
        self._tables, self._changes = {}, self._changes + before - self.entries + 1

    def identify(
        self,
        frames: Frames,
        top: int = DEFAULT_TOP,
        threshold: float | None = None,
        *,
        false_accept: float | None = None,
        clip: bool = False,
    ) -> list[Identification]:
        """An answer for each frame, or if they are a `clip` of one attempt, one for them all.

        A stranger gets a name at most at the rate `false_accept`, unless a `threshold` is given.
        """
        if not isinstance(frames, Frames):
            raise DepthgenError("This takes Frames. See depthgen.Frames.from_depth.")
        least = self.threshold(false_accept, threshold)
        sources = ["clip"] if clip else [f"frame {n}" for n in range(len(frames))]
        results = [Identification(source, NO_FACE) for source in sources]
        rows = np.flatnonzero(frames.depth.has_face) if frames.depth else np.arange(len(frames))
        if len(rows):
            features = stack(self.recogniser.extract(in_parts(frames[rows])))
            described = self.recogniser.weigh(as_one_attempt(features) if clip else features)
            places = [0] if clip else rows.tolist()
            found = self.decide(described, (sources[n] for n in places), top, least)
            for place, result in zip(places, found, strict=True):
                results[place] = result
        return results

    def threshold(self, false_accept: float | None = None, stated: float | None = None) -> float:
        """The score that a name needs, in a gallery of this size and with these people."""
        if stated is not None:
            if false_accept is not None or not -1 <= stated <= 1:
                raise DepthgenError(
                    "Give a threshold from -1 to 1 or a false accept rate, not both."
                )
            return stated
        rate = DEFAULT_FALSE_ACCEPT if false_accept is None else false_accept
        known, size = (self._among_enrolled(), self._calibrated), (len(self._columns), self.entries)
        # A probe may have only one modality, so the score must be enough for each.
        branches = [name for name in self.recogniser.scheme.branches if name in self._entries]
        return max(
            impostors.threshold(
                self.recogniser,
                name,
                (one[name] for one in known if name in one),
                size,
                rate,
            )
            for name in branches or self.recogniser.scheme.branches
        )

    def calibrate(self, names: Sequence[str], frames: Frames) -> None:
        """Learn how your own people score against the gallery. They need not be enrolled."""
        if isinstance(names, str) or len(names) != len(frames):
            raise DepthgenError("Calibrating needs a list with a name for each frame.")
        self.calibrate_with(names, self.recogniser.describe(frames))

    def calibrate_with(self, names: Sequence[str], described: Described) -> None:
        """`calibrate` for faces that are described already. It replaces any earlier calibration."""
        numbers = dict(self._columns)
        people = torch.tensor([numbers.setdefault(_checked(name), len(numbers)) for name in names])
        if len(people.unique()) < 2 or not self._columns:
            raise DepthgenError(
                "Calibrating needs someone enrolled, and captures of two or more people."
            )
        self._calibrated = {}
        for branch, (rows, _) in described.items():
            is_there = rows.any(1)
            own = people.to(rows.device)[is_there]
            if branch in self._entries and (
                found := impostors.measure(rows[is_there], own, *self._entries[branch])
            ):
                self._calibrated[branch] = found

    def lookalikes(self, names: Sequence[str], described: Described) -> list[Lookalike]:
        """Those of these enrolled faces that match a person who was enrolled before them."""
        least, everyone, found = self.threshold(), self.names, dict[str, Lookalike]()
        people = torch.tensor([self._columns[table.name(name)] for name in names])
        step = _SCORES_AT_ONCE // max(self.entries, 1)
        for branch in set(self.recogniser.scheme.branches) & set(described):
            rows = described[branch].embedding
            for some, own in zip(rows.split(step), people.to(rows.device).split(step), strict=True):
                for person, other, score in self._table(branch).earlier_matches(some, own, least):
                    name = everyone[person]
                    found.setdefault(name, Lookalike(name, everyone[other], round(score, 4)))
        return list(found.values())

    def decide(
        self, probes: Described, sources: Iterable[str], top: int, threshold: float
    ) -> list[Identification]:
        if top < 1:
            raise DepthgenError("top should be at least 1.")
        names, results, named = self.names, [], iter(sources)
        for rows, scores in self._scores(probes):
            best = scores.topk(min(top, len(names)))
            for row, (columns, values) in enumerate(
                zip(best.indices.tolist(), best.values.tolist(), strict=True), rows.start
            ):
                source = next(named)
                matches = [
                    Match(names[n], round(x, 4))
                    for n, x in zip(columns, values, strict=True)
                    if x > -2
                ]
                is_named = bool(matches) and values[0] >= threshold
                confidence = {
                    name: round(float(one.weight[row]), 3)
                    for name, one in probes.items()
                    if name in self.recogniser.confidences and one.embedding[row].any()
                }
                problem = (
                    "It has no modality in common with anyone in the gallery."
                    if names and not matches
                    else None
                )
                identity = matches[0].identity if is_named else None
                results.append(
                    Identification(
                        source,
                        NAMED if is_named else UNKNOWN,
                        identity,
                        matches,
                        confidence,
                        problem,
                    )
                )
        return results

    def cosines(self, probes: Described) -> dict[str, Tensor]:
        """(N, people) for each of the probes' branches: a person's best entry, else NaN."""
        found = {}
        for name, (probe, _) in probes.items():
            best = probe.new_full((len(probe), len(self._columns)), torch.nan)
            if name in self._entries:
                self._table(name).fill(probe, best)
            found[name] = best.masked_fill_(~probe.any(1, keepdim=True), torch.nan)
        return found

    @classmethod
    def load(cls, path: Location, recogniser: Network = PRETRAINED) -> Self:
        """A gallery that was saved with this same network."""
        gallery, place = cls(recogniser), depthgen.local_path(path)
        header, names, entries = gallery_file.read(place)
        if header.network != gallery._network():
            raise DepthgenError(
                f"{place} was made with another network, whose embeddings mean nothing to this one."
                " Use that network, or enrol everyone again in a new gallery."
            )
        on = gallery.recogniser.device
        gallery._columns = {name: column for column, name in enumerate(names)}
        gallery._entries = {name: (a.to(on), b.to(on)) for name, (a, b) in entries.items()}
        gallery._enrolled, gallery._calibrated = header.enrolled, header.calibrated
        gallery._changes = header.changes
        gallery.cameras, gallery._revision = set(header.cameras), header.revision
        if set(header.rendered) >= set(gallery.recogniser.scheme.branches):
            gallery.recogniser.impostors = gallery.recogniser.impostors or header.rendered
        return gallery

    def save(self, path: Location, replace: bool = False) -> None:
        """Write a file that only its owner can read.

        Unless it is to `replace` it, a file that is there must be as this gallery last knew it.
        """
        place = depthgen.local_path(path)
        with gallery_file.locked(place):
            if (
                place.exists()
                and not replace
                and gallery_file.read(place).header.revision != self._revision
            ):
                raise DepthgenError(
                    f"{place} holds changes that this gallery lacks, and was left as it is. Change"
                    " it within Gallery.editing, or save with replace=True."
                )
            self._write(place)

    @classmethod
    @contextmanager
    def editing(cls, path: Location, recogniser: Network = PRETRAINED) -> Iterator[Self]:
        """The stored gallery, or a new one. It is saved at the end, and other writers wait."""
        place = depthgen.local_path(path)
        with gallery_file.locked(place):
            yield (gallery := cls.load(place, recogniser) if place.exists() else cls(recogniser))
            gallery._write(place)

    def _write(self, place: Path) -> None:
        header = Header(
            network=self._network(),
            revision=secrets.token_hex(8),
            cameras=frozenset(self.cameras if self._columns else ()),
            rendered=impostors.among_rendered(self.recogniser),
            enrolled=self._among_enrolled(),
            changes=self._changes,
            calibrated=self._calibrated,
        )
        gallery_file.write(place, Stored(header, self.names, self._entries))
        self._revision = header.revision

    def _table(self, branch: str) -> Table:
        if branch not in self._tables:
            share = centring(self.recogniser, branch, len(self._columns))
            self._tables[branch] = Table.of(*self._entries[branch], share)
        return self._tables[branch]

    def _network(self) -> str:
        depth = self.recogniser.architecture.inputs.depth
        inputs = depth and (
            depth.scaling,
            depth.size,
            depth.template and (depth.template.radii, depth.template.points),
        )
        return hashlib.sha256(f"{self.recogniser.weights_sha256()} {inputs}".encode()).hexdigest()

    def _among_enrolled(self) -> dict[str, Impostors]:
        if self._changes > _MAX_CHANGES * self.entries:
            found = {name: impostors.measure(*one, *one) for name, one in self._entries.items()}
            self._enrolled, self._changes = {name: one for name, one in found.items() if one}, 0
        return self._enrolled

    def _scores(self, probes: Described) -> Iterator[tuple[slice, Tensor]]:
        """Some rows at a time, with -2 where there is no score."""
        count, step = (
            len(next(iter(probes.values())).weight),
            _SCORES_AT_ONCE // max(self.entries, 1),
        )
        for rows in (slice(first, first + step) for first in range(0, count, step)):
            some = {name: Description(e[rows], w[rows]) for name, (e, w) in probes.items()}
            yield rows, fuse(self.cosines(some), some).nan_to_num_(-2.0)


def _checked(name: str) -> str:
    if not isinstance(name, str) or not 0 < len(plain := table.name(name)) <= MAX_NAME_LENGTH:
        raise DepthgenError(
            f"A name is text of 1 to {MAX_NAME_LENGTH} characters, not {name!r:.60}."
        )
    return plain
