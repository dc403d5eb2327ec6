"""The errors that are the user's to mend, as opposed to bugs."""

import re

# What precedes a URL's last @, and its query. A path has lost one slash of the two.
_LOGIN = re.compile(r"(?<=\w\w:/)(/?)(?:[^\s/:]*:\S*|(?<=//)[^\s/]*)@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s=]*=\S*")


def redact(text: str) -> str:
    """The text without the passwords and tokens of any URLs in it."""
    return _QUERY.sub(r"\1", _LOGIN.sub(r"\1", text))


class DepthgenError(Exception):
    """Names the thing, the cause and the way out. Commands print it without a traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class DamagedShardError(DepthgenError):
    """A shard is missing, cut or altered."""

    def __init__(self, dataset: object, name: str = "", problem: str = "") -> None:
        # With one argument it is a whole message, which is how pickle and torch rebuild an error.
        advice = f"{dataset}/{name} {problem}. Run `depthgen verify --repair` on the dataset."
        super().__init__(advice if name else str(dataset))
        self.problem = problem


class NoFaceError(DepthgenError):
    """A frame or a picture is sound, but shows nobody."""


class StorageError(DepthgenError):
    """Reading or writing failed. Unlike bad input, it may work on another try."""


class WorkerLostError(DepthgenError):
    """A worker's process or node is gone."""


class BackendError(DepthgenError):
    """A back end does not work on this machine."""
