"""A flow at work, and what it did."""

import atexit
import os
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from .. import _native

# Python handles signals only between calls, so a wait is made of short ones.
_POLL_MS = 20


@dataclass(frozen=True)
class BlockReport:
    """What one block did. `items` and `bytes` are its first output's, or a sink's first input's."""

    name: str
    items: int
    bytes: int
    calls: int
    busy: float
    """The seconds that it worked."""
    unread: int
    """The items left in its inputs, such as those that made no whole step."""


@dataclass(frozen=True)
class Report:
    """What a flow did. `blocks` includes the runtime's copies."""

    seconds: float
    blocks: tuple[BlockReport, ...]

    @property
    def limit(self) -> BlockReport:
        """The block that was busy for longest, and so limits the rate."""
        return max(self.blocks, key=lambda block: block.busy)


class Running:
    """A flow that has started. Leaving a `with` stops it, or after an exception cancels it."""

    def __init__(self, native: _native.Running, stack: ExitStack) -> None:
        self._native, self._stack, self._lock = native, stack, threading.Lock()
        self._outcome: Report | BaseException | None = None
        _unfinished.add(self)

    def stop(self) -> None:
        """Ends the sources. All that they have given still reaches the sinks."""
        self._native.stop()

    def cancel(self) -> None:
        """Ends every block at once, and makes `wait` raise doorbell.Error."""
        self._native.cancel()

    def wait(self, timeout: float | None = None) -> Report:
        """Waits for the end, and raises what stopped the flow. After a TimeoutError it runs on."""
        start = time.monotonic()
        while not self._native.ends_within(_POLL_MS):
            if timeout is not None and time.monotonic() - start >= timeout:
                raise TimeoutError("the flow is still running")
        with self._lock:
            if self._outcome is None:
                self._outcome = self._finish()
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome

    def _finish(self) -> Report | BaseException:
        _unfinished.discard(self)
        try:
            seconds, rows = self._native.finish()
        except BaseException as error:
            return error
        finally:
            # If the context has died this fails too, and must not hide why.
            with suppress(RuntimeError):
                self._stack.close()
        return Report(seconds, tuple(BlockReport(*row) for row in rows))

    def _abandon(self) -> None:
        self.cancel()
        with suppress(Exception):
            self.wait()

    def __enter__(self) -> "Running":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._outcome is not None:
            return
        if kind is None:
            self.stop()
            self.wait()
        else:
            self._abandon()


_unfinished: set[Running] = set()


@atexit.register
def _end_all() -> None:
    """A block must not call into an interpreter that is being taken apart."""
    for running in list(_unfinished):
        running._abandon()


os.register_at_fork(after_in_child=_unfinished.clear)
