"""`prefetch`: a thread takes batches from an iterable and uploads them, ahead of their use."""

import atexit
import contextvars
import operator
import threading
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator
from queue import SimpleQueue
from typing import Any

from . import _native
from ._compiling import untraced
from ._moving import Move
from ._places import Framework

# A thread that is stuck inside the iterable cannot be stopped, and is left behind after this.
_SECONDS_TO_STOP = 2.0


def prefetch(
    batches: Iterable[Any],
    device: Any = None,
    *,
    depth: int = 2,
    framework: Framework | None = None,
) -> "Prefetcher":
    """Yields `to_device(batch)` for each batch, while up to `depth` later ones are on their way."""
    if operator.index(depth) < 1:
        raise ValueError(f"the depth must be at least 1, and not {depth}")
    if not isinstance(batches, Iterable) and not hasattr(batches, "__getitem__"):
        raise TypeError(f"the batches must be iterable, and a {type(batches).__name__} is not")
    return Prefetcher(batches, device, operator.index(depth), framework)


class Prefetcher:
    """What `prefetch` returns. Each loop over it is a new pass over the batches."""

    def __init__(
        self, batches: Iterable[Any], device: Any, depth: int, framework: str | None
    ) -> None:
        self._batches, self._settings = batches, (device, depth, framework)
        self._pass: Generator[Any, None, None] | None = None

    def __len__(self) -> int:
        return len(self._batches)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Generator[Any, None, None]:
        if self._pass is not None:
            begun, self._pass = self._pass, None
            return begun
        return _one_pass(self._batches, *self._settings)

    def __next__(self) -> Any:
        """Takes one batch of a pass, which the next loop over this goes on with."""
        self._pass = iter(self)
        return next(self._pass)


def _one_pass(
    batches: Iterable[Any], device: Any, depth: int, framework: str | None
) -> Generator[Any, None, None]:
    if not (started := _start(batches, device, depth, framework)):
        return
    take, stop = started
    try:
        # No variable here holds a batch, so that its memory goes when the user drops it.
        while taken := take():
            yield taken.pop()
    finally:
        stop()


@untraced
def _start(
    batches: Iterable[Any], device: Any, depth: int, framework: str | None
) -> tuple[Callable[[], list[Any]], Callable[[], None]] | None:
    """Gives a new worker's `take` and `stop`, unless there are no batches."""
    _native.check_process()
    # Two threads must not be inside one generator, or one DataLoader's persistent iterator.
    for earlier in list(_workers):
        earlier.wait_if_left_in(batches)
    # A DataLoader starts its processes here, and sets signal handlers, which needs the main thread.
    rest = iter(batches)
    for first in rest:
        worker = _Worker(batches, Move(first), rest, device, depth, framework)
        return untraced(worker.take), untraced(worker.stop)
    return None


class _Worker:
    """It takes a permit for each batch. The consumer gives one back when it asks for the next.

    The permit waits for the GPU to finish with the last batch, since the consumer only queues work.
    """

    def __init__(
        self,
        source: object,
        first: Move,
        rest: Iterator[Any],
        device: Any,
        depth: int,
        framework: str | None,
    ) -> None:
        self._source = source
        self._overlap = first.choose_place(device, framework).overlap()
        self._permits: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._ready: SimpleQueue[tuple[Any, list[Any]] | BaseException | None] = SimpleQueue()
        self._is_stopped = self._has_given = False
        for _ in range(depth + 1):
            self._permits.put(lambda: None)
        self._thread = threading.Thread(
            target=contextvars.copy_context().run,
            args=(self._run, [first], rest),
            name="doorbell-prefetch",
            daemon=True,
        )
        _workers.add(self)
        self._thread.start()

    def take(self) -> list[Any]:
        """A list of the next batch, or an empty one at the end."""
        _native.check_process()
        if self._has_given:
            self._permits.put(self._overlap.mark())
        self._has_given = True
        if isinstance(outcome := self._ready.get(), BaseException):
            try:
                raise outcome
            finally:
                # Its traceback has this frame, and the cycle would keep the worker's batch.
                del outcome
        if outcome is None:
            return []
        batch, arrays = outcome
        self._overlap.hand_over(arrays)
        return [batch]

    def stop(self) -> None:
        self._is_stopped = True
        self._permits.put(lambda: None)
        # The collector may end a pass on any thread.
        if threading.current_thread() is not self._thread:
            self._thread.join(_SECONDS_TO_STOP)
        while not self._ready.empty():
            self._ready.get()
        self._ready.put(None)

    def wait_if_left_in(self, batches: object) -> None:
        if self._is_stopped and self._source is batches:
            self._thread.join()

    def _run(self, first: list[Move], rest: Iterator[Any]) -> None:
        try:
            _native.ignore_other_captures(self._overlap.place.device)
            self._overlap.adopt_thread()
            self._permits.get()
            self._upload(first.pop())
            while self._next_batch(rest):
                pass
            self._ready.put(None)
        except BaseException as error:
            self._ready.put(error)

    def _next_batch(self, rest: Iterator[Any]) -> bool:
        wait_for_gpu = self._permits.get()
        if self._is_stopped:
            return False
        for batch in rest:
            wait_for_gpu()
            self._upload(Move(batch))
            return True
        return False

    def _upload(self, move: Move) -> None:
        if self._is_stopped:
            return
        with self._overlap.aside():
            move.upload(self._overlap.place)
        self._ready.put((move.result(self._overlap.place.adopt), list(move.copies.values())))


_workers: weakref.WeakSet[_Worker] = weakref.WeakSet()


@atexit.register
def _stop_all() -> None:
    """A thread must not be in the middle of a copy when Python frees its arrays."""
    for worker in list(_workers):
        worker.stop()
