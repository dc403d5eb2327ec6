"""The result of checking one renderer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Report:
    backend: str
    device: str
    error_mm: float | None = None
    images_per_second: float | None = None
    problem: str | None = None  # None when it works
