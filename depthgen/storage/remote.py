"""An object store, or anything else that fsspec reaches."""

import re
import secrets
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote

import fsspec

from depthgen.errors import DepthgenError, StorageError
from depthgen.storage import s3
from depthgen.storage.store import TEMPORARY, UNFINISHED

# Here an object appears whole with the request that ends its upload, and "create" is one step.
_S3 = {"s3", "s3a"}
_OBJECT_STORES = _S3 | {"gs", "gcs", "abfs", "abfss", "az", "memory"}
_CONFLICT_PAUSES_S = (0.1, 0.4, 1.6, 6.4)


class RemoteStore:
    """A `Store`. It never streams, because an error inside `fs.open` publishes half an object."""

    is_remote = True

    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")
        self._protocol = self._url.partition(":")[0]
        # A chain such as `simplecache::ftp://ann:secret@host` may have a login in any link.
        logins = re.findall(r"://([^/:]*:.*?|[^/]*)@(?=[^@]*(?:::|$))", self._url)
        self._shown = self._url
        for login in logins:
            self._shown = self._shown.replace(f"{login}@", "")
        self._shown = self._shown.partition("?")[0]
        hidden = [login.partition(":")[2] or login for login in logins]
        self._secrets = [*hidden, *map(unquote, hidden), self._url.rpartition("?")[2]]
        self._has_conditional_writes = True
        self._locate("")

    def __str__(self) -> str:
        """The URL without any password or token."""
        return self._shown

    def read(self, name: str, max_bytes: int) -> bytes | None:
        with self._at("read", name) as (fs, path), suppress(FileNotFoundError):
            size = fs.size(path)
            if size == 0:
                return b""
            if size is None or size > max_bytes:
                return bytes(fs.cat_file(path, start=0, end=max_bytes + 1))
            if size <= s3.PART_BYTES or self._protocol not in _OBJECT_STORES:
                return bytes(fs.cat_file(path))

            def part(start: int) -> bytes:
                return fs.cat_file(path, start=start, end=min(start + s3.PART_BYTES, size))

            with ThreadPoolExecutor(s3.CONNECTIONS) as pool:
                return b"".join(pool.map(part, range(0, size, s3.PART_BYTES)))
        return None

    def read_range(self, name: str, start: int, end: int) -> bytes | None:
        with self._at("read", name) as (fs, path), suppress(FileNotFoundError):
            return bytes(fs.cat_file(path, start=start, end=end))
        return None

    def sizes(self, folder: str = "") -> dict[str, int]:
        with self._at("list", folder) as (fs, path), suppress(FileNotFoundError):
            files = (entry for entry in fs.ls(path, detail=True) if entry["type"] == "file")
            return {entry["name"].rpartition("/")[2]: entry["size"] for entry in files}
        return {}

    def create(self, name: str, data: bytes | memoryview) -> bool:
        with self._at("write", name) as (fs, path):
            pauses = list(_CONFLICT_PAUSES_S)
            while self._has_conditional_writes:
                try:
                    self._put(fs, path, data, "create")
                    return True
                except OSError as error:
                    if fs.exists(path):
                        return False
                    if _status(error) == 501:  # as Backblaze B2 answers
                        self._has_conditional_writes = False
                    elif pauses and _status(error) == 409:  # a rival's write is under way
                        time.sleep(pauses.pop(0))
                    else:
                        raise
            if is_new := not fs.exists(path):
                self._put(fs, path, data, "overwrite")
            return is_new

    def replace(self, name: str, data: bytes | memoryview) -> None:
        with self._at("write", name) as (fs, path):
            self._put(fs, path, data, "overwrite")

    def remove(self, name: str) -> None:
        with self._at("remove", name) as (fs, path), suppress(FileNotFoundError):
            fs.rm_file(path)

    def tidy(self, names: re.Pattern[str] = TEMPORARY) -> None:
        found = list(filter(names.fullmatch, self.sizes(UNFINISHED)))
        with self._at("remove", UNFINISHED) as (fs, path), suppress(OSError):
            if found:
                fs.rm([f"{path}/{name}" for name in found])
            if self._protocol not in _OBJECT_STORES:
                fs.rmdir(path)
            if self._protocol in _S3:
                s3.abort_uploads(fs, path.rpartition("/")[0])

    def free_bytes(self) -> None:
        return None

    def _put(self, fs: Any, path: str, data: bytes | memoryview, mode: str) -> None:
        if self._protocol in _S3:
            s3.upload(fs, path, memoryview(data), mode == "create")
            return
        if self._protocol in _OBJECT_STORES:
            fs.pipe_file(path, bytes(data), mode=mode)
            return
        _, staged = self._locate(f"{UNFINISHED}/{secrets.token_hex(8)}.part")
        fs.makedirs(staged.rpartition("/")[0], exist_ok=True)
        fs.pipe_file(staged, bytes(data))
        if mode == "create" and fs.exists(path):
            fs.rm_file(staged)
            raise FileExistsError(path)
        fs.mv(staged, path)

    def _locate(self, name: str) -> tuple[Any, str]:
        """fsspec keeps one filesystem for each process, so the store itself holds none."""
        try:
            # The listing cache would hide what other writers add.
            options = s3.options() if self._protocol in _S3 else {}
            fs, root = fsspec.core.url_to_fs(self._url, use_listings_cache=False, **options)
        except Exception as error:  # each driver has error types of its own, as for a refused login
            raise DepthgenError(f"Cannot open {self}: {self._redact(error)}.") from None
        return fs, f"{root}/{name}".rstrip("/")

    def _redact(self, error: Exception) -> str:
        text = (str(error) or type(error).__name__).replace(self._url, self._shown)
        for secret in filter(None, self._secrets):
            text = text.replace(secret, "***")
        return text.rstrip(".")

    @contextmanager
    def _at(self, verb: str, name: str) -> Iterator[tuple[Any, str]]:
        located = self._locate(name)
        try:
            yield located
        except Exception as error:
            raise StorageError(f"Cannot {verb} {self}/{name}: {self._redact(error)}.") from None


def _status(error: OSError) -> int | None:
    """The HTTP status behind one of s3fs's errors."""
    answer = getattr(error.__cause__, "response", None)
    return answer["ResponseMetadata"].get("HTTPStatusCode") if isinstance(answer, dict) else None
