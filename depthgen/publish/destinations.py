"""Places to publish to: any store, or a dataset repo on the Hugging Face hub."""

import hashlib
import logging
import re
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from depthgen.dataset.manifest import MAX_MANIFEST_BYTES, PLAN
from depthgen.errors import DepthgenError, StorageError
from depthgen.storage import open_store

_HUB_REPO = re.compile(r"(?:hf://|https://huggingface\.co/)(?:datasets/)?([\w.-]+/[\w.-]+)/?")
_MAX_FILE_BYTES = 20_000_000_000  # more than any shard
_MAX_HUB_FILES = 10_000  # in one folder
_PAUSES_S = (15, 30, 60, 120, 300, 600, 900, 900, 900)  # the hub counts commits by the hour


class Destination(Protocol):
    batch_bytes: int  # how much to hand to `put` at once
    max_files: float

    def sizes(self) -> dict[str, int]: ...

    def read(self, name: str) -> bytes: ...

    def sha256(self, name: str) -> str: ...

    def put(self, files: dict[str, bytes]) -> None: ...


class StoreDestination:
    batch_bytes, max_files = 0, float("inf")

    def __init__(self, location: str) -> None:
        self._store = open_store(location)

    def __str__(self) -> str:
        return str(self._store)

    def sizes(self) -> dict[str, int]:
        if self._store.read(PLAN, 0) is not None:
            raise DepthgenError(f"{self} holds an unfinished dataset. Choose another destination.")
        return self._store.sizes()

    def read(self, name: str) -> bytes:
        return self._store.read(name, MAX_MANIFEST_BYTES) or b""

    def sha256(self, name: str) -> str:
        return hashlib.sha256(self._store.read(name, _MAX_FILE_BYTES) or b"").hexdigest()

    def put(self, files: dict[str, bytes]) -> None:
        for name, data in files.items():
            self._store.replace(name, data)
        self._store.tidy()


class HubDestination:
    batch_bytes = 1_000_000_000  # the hub limits commits an hour
    max_files: float = _MAX_HUB_FILES - 1  # it adds .gitattributes

    def __init__(self, repo: str, public: bool) -> None:
        from huggingface_hub import HfApi

        self._api, self._repo, self._public = HfApi(), repo, public
        self._hashes: dict[str, str] = {}  # the hub knows those of large files

    def __str__(self) -> str:
        return f"hf://datasets/{self._repo}"

    def sizes(self) -> dict[str, int]:
        """Makes the repo if it is not there."""
        private, api = not self._public, self._api
        self._ask(
            lambda: api.create_repo(self._repo, repo_type="dataset", private=private, exist_ok=True)
        )
        info = self._ask(lambda: api.dataset_info(self._repo, files_metadata=True))
        if bool(info.private) == self._public:
            is_now, advice = ("private", "leave out") if info.private else ("public", "add")
            raise DepthgenError(
                f"{self} exists and is {is_now}. To publish there, {advice} --public."
            )
        self._hashes = {one.rfilename: one.lfs.sha256 for one in info.siblings or [] if one.lfs}
        return {file.rfilename: file.size or 0 for file in info.siblings or []}

    def read(self, name: str) -> bytes:
        with TemporaryDirectory() as folder:
            fetch = partial(self._api.hf_hub_download, repo_type="dataset", cache_dir=folder)
            return Path(self._ask(lambda: fetch(self._repo, name))).read_bytes()

    def sha256(self, name: str) -> str:
        return self._hashes.get(name) or hashlib.sha256(self.read(name)).hexdigest()

    def put(self, files: dict[str, bytes]) -> None:
        from huggingface_hub import CommitOperationAdd

        def commit() -> object:
            additions = [CommitOperationAdd(name, data) for name, data in files.items()]
            return self._api.create_commit(
                self._repo, additions, commit_message=f"Add {min(files)}", repo_type="dataset"
            )

        self._ask(commit)

    def _ask(self, request: Callable[[], Any]) -> Any:
        """Waits out the hub's rate limit, for up to an hour."""
        pauses = list(_PAUSES_S)
        while True:
            try:
                return request()
            except Exception as error:  # the client's own errors and its HTTP library's
                answer: Any = getattr(error, "response", None)
                if not pauses or getattr(answer, "status_code", None) != 429:
                    raise StorageError(
                        f"Cannot publish to {self}: {' '.join(str(error).split())}"
                        " (`hf auth login` signs in; the same command resumes)."
                    ) from error
            asked, pause = answer.headers.get("Retry-After", ""), pauses.pop(0)
            pause = min(int(asked), 3600) if asked.isdecimal() else pause
            logging.getLogger("depthgen").warning("The hub is busy. Waiting %d s.", pause)
            time.sleep(pause)


def open_destination(location: str, public: bool) -> Destination:
    if match := _HUB_REPO.fullmatch(location):
        return HubDestination(match[1], public)
    if location.startswith("hf://"):
        raise DepthgenError(f"{location} is not a dataset repo. Write hf://datasets/OWNER/NAME.")
    if public:
        raise DepthgenError("--public is for a hub repo. It cannot open a folder or a bucket.")
    return StoreDestination(location)
