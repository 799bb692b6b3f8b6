"""`prefetch`: a thread takes batches from an iterable and uploads them, ahead of their use."""

import atexit
import contextvars
import inspect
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
_END = object()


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
        self._for_next: Iterator[Any] | None = None
        self._latest: Callable[[], Generator[Any, None, None] | None] = lambda: None

    def __len__(self) -> int:
        return len(self._batches)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Generator[Any, None, None]:
        # An iterator cannot start again, so a pass that is alive goes on, with what it has read.
        batches = self._latest() if isinstance(self._batches, Iterator) else None
        self._for_next = None
        if batches is None or inspect.getgeneratorstate(batches) == inspect.GEN_CLOSED:
            batches = _one_pass(self._batches, *self._settings)
        self._latest = weakref.ref(batches)
        return batches

    def __next__(self) -> Any:
        if self._for_next is None:
            self._for_next = iter(self)
        return next(self._for_next)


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
    if isinstance(batches, Iterator) or getattr(batches, "persistent_workers", False):
        for earlier in list(_workers):
            earlier.give_up(batches)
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
        if self._is_stopped:
            raise RuntimeError("this pass has ended, since a later one took its batches over")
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

    def give_up(self, batches: object) -> None:
        if self._source is batches:
            self.stop()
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
        with self._overlap.as_consumer():
            batch = next(rest, _END)
        if batch is _END:
            return False
        wait_for_gpu()
        self._upload(Move(batch))
        return True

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
