"""Moving ranges of open files to and from arrays, wherever those are."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from .. import _native
from .._layout import HOST
from .._limits import file_threads

Range = tuple[int, int, int, int]
"""A descriptor, an offset in its file, an address, and a size."""
After = tuple[int, int]
Placed = Iterable[tuple[After, Range]]

_HOST_PIECE = 32 << 20


def read(ranges: Placed) -> None:
    _move(ranges, _native.load, _native.read_to_host)


def write(ranges: Placed) -> None:
    _move(ranges, _native.save, _native.write_from_host)


def _move(
    ranges: Placed,
    with_gpu: Callable[[After, list[Range]], None],
    with_host: Callable[[Range], None],
) -> None:
    groups: dict[After, list[Range]] = {}
    for after, part in ranges:
        groups.setdefault(after, []).append(part)
    for after, group in groups.items():
        # In the files' own order, which is a disk's quickest.
        group.sort()
        if after[0] != HOST:
            with_gpu(after, group)
            continue
        pieces = [
            (descriptor, offset + start, address + start, min(_HOST_PIECE, size - start))
            for descriptor, offset, address, size in group
            for start in range(0, size, _HOST_PIECE)
        ]
        _on_threads(with_host, pieces)


def _on_threads(move: Callable[[Range], None], pieces: list[Range]) -> None:
    if file_threads() == 1 or sum(piece[3] for piece in pieces) <= _HOST_PIECE:
        for piece in pieces:
            move(piece)
        return
    # Leaving waits for every piece that has begun, so none outlives its array.
    with ThreadPoolExecutor(file_threads(), "doorbell-file") as threads:
        for _ in threads.map(move, pieces):
            pass
