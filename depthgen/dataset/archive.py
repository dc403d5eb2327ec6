"""A tar of samples in memory. A sample's files are found only when it is asked for."""

from depthgen.codec import tar
from depthgen.dataset.recipe import Recipe

Members = dict[str, memoryview]  # by suffix


class Archive:
    """Raises ValueError where the tar is not `count` of the recipe's samples."""

    def __init__(self, data: bytes, recipe: Recipe, count: int) -> None:
        self._data, self._view = data, memoryview(data)
        self._places = tar.index(data, count * (len(recipe.outputs) + 2)).reshape(count, -1, 3)

    def __len__(self) -> int:
        return len(self._places)

    def key(self, place: int) -> str:
        header, name_end, _ = self._places[place, 0].tolist()
        return self._data[header:name_end].decode().partition(".")[0]

    def __getitem__(self, place: int) -> Members:
        members, keys = {}, set()
        for header, name_end, end in self._places[place].tolist():
            key, _, suffix = self._data[header:name_end].decode().partition(".")
            members[suffix] = self._view[header + tar.BLOCK : end]
            keys.add(key)
        if len(keys) > 1:
            raise ValueError("a sample's files are not side by side")
        return members
