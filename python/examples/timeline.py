"""Recording when each operation of a batch ran on the GPU, and when the CPU queued it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cupy

HOST = "host"


class Recorder:
    """An event goes into the operation's own stream, so recording makes no stream wait."""

    def __init__(self, operations: int) -> None:
        self.events = [cupy.cuda.Event() for _ in range(2 * operations + 1)]
        self.recording = False
        self.origin = 0.0
        self.calls: list[tuple[str, int, float, float]] = []
        self.operations: list[tuple[str, str, int]] = []

    def start(self, recording: bool) -> None:
        """Ties the GPU's clock to the CPU's, to within the latency of one wait."""
        self.recording, self.calls, self.operations = recording, [], []
        self.events[0].record()
        self.events[0].synchronize()
        self.origin = time.perf_counter()

    @contextmanager
    def span(self, kind: str, chunk: int = 0, row: str = HOST) -> Iterator[None]:
        """Notes a call, and unless `row` is the host's, what it puts in the current stream."""
        if not self.recording:
            yield
            return
        start, first = time.perf_counter(), 2 * len(self.operations) + 1
        if row != HOST:
            self.events[first].record()
        yield
        if row != HOST:
            self.events[first + 1].record()
            self.operations.append((row, kind, chunk))
        self.calls.append((kind, chunk, start, time.perf_counter()))

    def rows(self) -> list[dict[str, Any]]:
        """The finished batch, as the `rows` of a run file's timeline."""
        rows: dict[str, list[dict[str, Any]]] = {}

        def add(row: str, kind: str, chunk: int, start_us: float, end_us: float) -> None:
            times = {"start_us": round(start_us, 3), "end_us": round(end_us, 3)}
            rows.setdefault(row, []).append({"kind": kind, "chunk": chunk, **times})

        for kind, chunk, *moments in self.calls:
            add(HOST, kind, chunk, *((moment - self.origin) * 1e6 for moment in moments))
        for index, operation in enumerate(self.operations):
            pair = self.events[2 * index + 1 : 2 * index + 3]
            add(*operation, *(cupy.cuda.get_elapsed_time(self.events[0], at) * 1e3 for at in pair))
        return [{"name": name, "host": name == HOST, "spans": rows[name]} for name in sorted(rows)]
