"""The errors that are the user's to mend, as opposed to bugs."""


class DepthgenError(Exception):
    """Names the thing, the cause and the way out. Commands print it without a traceback."""


class DamagedShardError(DepthgenError):
    """A shard is missing, cut or altered."""

    def __init__(self, dataset: object, name: str = "", problem: str = "") -> None:
        # With one argument it is a whole message, which is how pickle and torch rebuild an error.
        advice = f"{dataset}/{name} {problem}. Run `depthgen verify --repair` on the dataset."
        super().__init__(advice if name else dataset)
        self.problem = problem


class StorageError(DepthgenError):
    """Reading or writing failed. Unlike bad input, it may work on another try."""


class WorkerLostError(DepthgenError):
    """A worker's process or node is gone."""


class BackendError(DepthgenError):
    """A back end does not work on this machine."""
