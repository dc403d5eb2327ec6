"""What a dataset needs from the place that holds it."""

import re
from typing import Protocol

UNFINISHED = "unfinished"
# Nothing else is ever removed from that folder.
TEMPORARY = re.compile(r"[0-9a-f]{16}\.(part|token)")
BOOKKEEPING = re.compile(rf"{TEMPORARY.pattern}|plan\.json|\d{{6}}\.tar\.\d+\.[0-9a-f]{{16}}\.json")


class Store(Protocol):
    """Named files that appear whole or not at all. Failures raise `StorageError`.

    A store can be pickled, and `str(store)` is fit to print.
    """

    is_remote: bool  # a write then spends most of its time waiting

    def read(self, name: str, max_bytes: int) -> bytes | None:
        """The file, or None if it is missing. Of a longer one, `max_bytes + 1` bytes."""
        ...

    def read_range(self, name: str, start: int, end: int) -> bytes | None: ...

    def sizes(self, folder: str = "") -> dict[str, int]:
        """The files directly in a folder, by name. A missing folder has none."""
        ...

    def create(self, name: str, data: bytes | memoryview) -> bool:
        """Write a file unless it exists. Of several writers at once, one gets True."""
        ...

    def replace(self, name: str, data: bytes | memoryview) -> None: ...

    def remove(self, name: str) -> None: ...

    def tidy(self, names: re.Pattern[str] = TEMPORARY) -> None:
        """Remove these files from the `unfinished` folder, and then the folder if it is empty."""
        ...

    def free_bytes(self) -> int | None:
        """None where there is no telling."""
        ...
