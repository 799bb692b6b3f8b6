"""A checkpoint that is open for reading: one file, or shards and their index."""

import os
import stat
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from .. import _native
from . import _index

Filename = str | os.PathLike[str]
Names = Iterable[str] | Callable[[str], object] | None


@dataclass(slots=True)
class Entry:
    """A tensor in a file, with the format's own type and shape."""

    dtype: str
    shape: list[int]
    descriptor: int
    offset: int


class Checkpoint(ExitStack):
    """Reads and checks the header of every file that has a tensor of `names`."""

    def __init__(self, filename: Filename, names: Names = None) -> None:
        super().__init__()
        self.metadata: dict[str, str] = {}
        path = Path(filename)
        self.path = _index.find_in(path) if path.is_dir() else path
        try:
            is_index = self.path.suffix == ".json"
            self.entries = self._open_shards(names) if is_index else self._open_one(names)
        except BaseException:
            self.close()
            raise

    def _open_one(self, names: Names) -> dict[str, Entry]:
        entries = self._open(self.path)
        return {name: entries[name] for name in self._choose(dict.fromkeys(entries), names)}

    def _open_shards(self, names: Names) -> dict[str, Entry]:
        paths = _index.read(self.path)
        chosen = self._choose(dict.fromkeys(paths), names)
        shards = {path: self._open(path) for path in dict.fromkeys(map(paths.__getitem__, chosen))}
        for name in chosen:
            if name not in shards[paths[name]]:
                raise ValueError(
                    f"{paths[name]} has no tensor {name!r}, as {self.path} says it has"
                )
        return {name: shards[paths[name]][name] for name in chosen}

    def _choose(self, present: dict[str, None], names: Names) -> list[str]:
        if names is None or callable(names):
            return [name for name in present if names is None or names(name)]
        chosen = [names] if isinstance(names, str) else list(names)
        if absent := [name for name in chosen if name not in present]:
            raise KeyError(f"{self.path} has no tensor named {listed(absent)}")
        return chosen

    def _open(self, path: Path) -> dict[str, Entry]:
        # Without O_NONBLOCK, a FIFO would wait for a writer before it could be refused.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self.callback(os.close, descriptor)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(f"{path} is not a regular file, so it cannot be read in parts")
        shown = os.fsencode(path).decode(errors="replace")
        notes, tensors = _native.read_header(descriptor, shown)
        self.metadata = (notes or {}) | self.metadata
        return {name: Entry(dtype, shape, descriptor, at) for (name, dtype, shape), at in tensors}


def listed(names: list[str], most: int = 8) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest
