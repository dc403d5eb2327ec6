"""Synthetic depth images of faces, rendered into WebDataset shards."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from depthgen.dataset.reader import Dataset, open_dataset
    from depthgen.dataset.recipe import Recipe
    from depthgen.dataset.sample import Sample
    from depthgen.errors import DepthgenError
    from depthgen.faces.load import load_model
    from depthgen.faces.model import FaceModel
    from depthgen.run.job import render_dataset
    from depthgen.run.options import RunOptions

__version__ = "0.1.0"

# Imported on first use, so that `depthgen --help` does not wait for numba.
_HOMES = {
    "Dataset": "dataset.reader",
    "DepthgenError": "errors",
    "FaceModel": "faces.model",
    "Recipe": "dataset.recipe",
    "RunOptions": "run.options",
    "Sample": "dataset.sample",
    "load_model": "faces.load",
    "open_dataset": "dataset.reader",
    "render_dataset": "run.job",
}
__all__ = [
    "Dataset",
    "DepthgenError",
    "FaceModel",
    "Recipe",
    "RunOptions",
    "Sample",
    "load_model",
    "open_dataset",
    "render_dataset",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'depthgen' has no attribute {name!r}")
    return getattr(import_module(f"depthgen.{_HOMES[name]}"), name)
