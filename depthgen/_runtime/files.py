"""The one atomic write, and the rules that keep an output off its inputs and the user's work."""

import hashlib
import logging
import os
import secrets
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from depthgen.errors import DepthgenError, StorageError
from depthgen.types import Location

# Bytes, or a function that writes the file at the path that it is given.
Content = bytes | memoryview | Callable[[Path], object]


def cache_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("DEPTHGEN_CACHE") or platformdirs.user_cache_dir("depthgen"))


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def reporting(verb: str, place: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"Cannot {verb} {place}: {error.strerror}.") from error


def local_path(location: Location) -> Path:
    """Refuses a URL, which would otherwise become a folder named after its password."""
    if "://" in (text := os.fspath(location)):
        raise DepthgenError(f"{text} is a URL, and this takes a path on a disk.")
    return Path(text).expanduser()


def write_file(
    path: Path,
    content: Content,
    *,
    replace: bool = True,
    mode: int | None = None,
    staging: Path | None = None,
) -> bool:
    """Make a file appear whole or not at all. Returns False if it exists and may not be replaced.

    A replaced file keeps its owner and permissions, and a read-only one is refused. Until it is
    whole, the file is `HEX.part` in `staging`, or beside its place.
    """
    staged = (staging or path.parent) / f"{secrets.token_hex(8)}.part"
    with reporting("write", path):
        old = path.stat() if replace and path.exists() else None
        if old and not old.st_mode & 0o222:
            raise DepthgenError(f"{path} is read-only, so it was left as it is.")
        mode = stat.S_IMODE(old.st_mode) if old else mode
        staged.parent.mkdir(parents=True, exist_ok=True)
        try:
            staged.touch(0o666 if mode is None else 0o600, exist_ok=False)
            mode = stat.S_IMODE(staged.stat().st_mode) if mode is None else mode
            content(staged) if callable(content) else staged.write_bytes(content)
            _sync(staged)
            with suppress(OSError):  # some disks have neither
                if old and sys.platform != "win32":
                    os.chown(staged, old.st_uid, old.st_gid)
            with suppress(OSError):
                staged.chmod(mode)
            if not replace:
                with suppress(OSError):  # exFAT and many mounts have no hard links
                    os.link(staged, path)
                    return True
                if path.exists():
                    return False
            staged.replace(path)
        finally:
            staged.unlink(missing_ok=True)
    return True


def _sync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
        if sys.platform == "linux":
            # A dataset is larger than memory, and would push all else out of the cache.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Output:
    """A file that a command will write. Making one checks, before any work, that it may.

    It never replaces one of its `inputs`. A file in an input folder, or one whose name the user did
    not choose, is replaced only if it is still as depthgen wrote it.
    """

    def __init__(
        self,
        location: Location,
        suffixes: tuple[str, ...] = (),
        inputs: Iterable[object] = (),
        is_named: bool = True,
    ) -> None:
        self.path = local_path(location)
        with reporting("write", self.path):
            self._is_stream = self.path.exists() and not (self.path.is_file() or self.path.is_dir())
            if suffixes and self.path.suffix.lower() not in suffixes and not self._is_stream:
                raise DepthgenError(f"{self.path} must end in {' or '.join(suffixes)}.")
            if self.path.is_dir():
                raise DepthgenError(f"{self.path} is a folder, and the output is a file.")
            self._target = self.path.resolve()
            if self.path.is_file():
                paths = (Path(one) for one in inputs if isinstance(one, str | os.PathLike))
                self._check([path.resolve() for path in paths if path.exists()], is_named)

    def _check(self, inputs: list[Path], is_named: bool) -> None:
        if any(map(self._target.samefile, inputs)):
            raise DepthgenError(f"{self.path} is an input, so it cannot be the output too.")
        if is_named and not set(inputs) & set(self._target.parents):
            return
        with suppress(OSError):
            if self._record().read_text() == hash_file(self._target):
                return
        raise DepthgenError(
            f"{self.path} is there already, and is not as depthgen last wrote it. Move it, or"
            " choose another place for the output."
        )

    def _record(self) -> Path:
        return cache_folder() / "outputs" / hashlib.sha256(os.fsencode(self._target)).hexdigest()

    def write(self, data: bytes, mode: int | None = None, is_quiet: bool = False) -> Path:
        """`mode` is a new file's permissions."""
        if self._is_stream:
            with reporting("write", self.path):
                self.path.write_bytes(data)
        else:
            write_file(self._target, data, mode=mode)
            with suppress(DepthgenError):  # with a read-only home, it will not be replaced
                write_file(self._record(), hashlib.sha256(data).hexdigest().encode())
        if not is_quiet:
            logging.getLogger("depthgen").info("Wrote %s", self.path)
        return self.path
