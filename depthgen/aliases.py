"""Names for types that many modules take. Those of arrays are in `arrays`, which needs NumPy."""

import os
from collections.abc import Callable

Location = str | os.PathLike[str]  # a path, and for a dataset also an fsspec URL
Progress = Callable[[int, int], None]  # samples done, of how many
