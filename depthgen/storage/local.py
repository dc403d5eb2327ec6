"""A folder on a local or shared disk."""

import os
import re
import shutil
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from depthgen._runtime.files import reporting, write_file
from depthgen.errors import StorageError
from depthgen.storage.store import TEMPORARY, UNFINISHED


class LocalStore:
    """A `Store` that writes to a temporary name in `unfinished/`, syncs, and then renames."""

    is_remote = False

    def __init__(self, folder: Path) -> None:
        self._shown = str(folder)
        self.folder = folder.absolute()

    def __str__(self) -> str:
        return self._shown

    def read(self, name: str, max_bytes: int) -> bytes | None:
        return self.read_range(name, 0, max_bytes + 1)

    def read_range(self, name: str, start: int, end: int) -> bytes | None:
        with (
            self._reporting("read", name),
            suppress(FileNotFoundError, NotADirectoryError),
            (self.folder / name).open("rb") as file,
        ):
            file.seek(start)
            return file.read(max(min(end, os.fstat(file.fileno()).st_size) - start, 0))
        return None

    def sizes(self, folder: str = "") -> dict[str, int]:
        found = {}
        with self._reporting("list", folder), suppress(FileNotFoundError):
            for entry in list(os.scandir(self.folder / folder)):
                with suppress(FileNotFoundError):  # another run's temporary file
                    if entry.is_file():
                        found[entry.name] = entry.stat().st_size
        return found

    def create(self, name: str, data: bytes | memoryview) -> bool:
        return write_file(self.folder / name, data, replace=False, staging=self.folder / UNFINISHED)

    def replace(self, name: str, data: bytes | memoryview) -> None:
        write_file(self.folder / name, data, staging=self.folder / UNFINISHED)

    def remove(self, name: str) -> None:
        with self._reporting("remove", name):
            (self.folder / name).unlink(missing_ok=True)

    def tidy(self, names: re.Pattern[str] = TEMPORARY) -> None:
        with suppress(OSError, StorageError):
            for name in filter(names.fullmatch, self.sizes(UNFINISHED)):
                self.remove(f"{UNFINISHED}/{name}")
            (self.folder / UNFINISHED).rmdir()

    def free_bytes(self) -> int:
        with self._reporting("reach", ""):
            existing = next(path for path in (self.folder, *self.folder.parents) if path.exists())
            return shutil.disk_usage(existing).free

    def _reporting(self, verb: str, name: str) -> AbstractContextManager[None]:
        return reporting(verb, Path(self._shown, name))
