"""What the module may take of the machine."""

import operator
import os

from . import _native

_MOST_THREADS = 256
_LEAST_PINNED, _MOST_PINNED = 1 << 20, 1 << 40
_FILE_THREADS = 8

_threads: int | None = None


def configure(*, threads: int | None = None, pinned_bytes: int | None = None) -> None:
    """Sets how many threads copy, and the most memory that is pinned to stage each GPU's copies.

    A limit that is left out goes back to its default. Copies that are under way are not affected.
    """
    global _threads
    if threads is not None and not 1 <= operator.index(threads) <= _MOST_THREADS:
        raise ValueError(f"threads must be 1 to {_MOST_THREADS}, and not {threads}")
    if pinned_bytes is not None and not (
        _LEAST_PINNED <= operator.index(pinned_bytes) <= _MOST_PINNED
    ):
        raise ValueError(f"pinned_bytes must be 1 MiB to 1 TiB, and not {pinned_bytes} bytes")
    _native.set_limits(threads or 0, pinned_bytes or 0)
    _threads = threads


def file_threads() -> int:
    """How many threads move bytes between files and host arrays."""
    return _threads or min(_FILE_THREADS, len(os.sched_getaffinity(0)))
