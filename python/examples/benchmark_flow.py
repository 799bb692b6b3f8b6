"""What does a block in Python cost? Only the block that multiplies differs between the runs.

No thread can fill or check a ring as fast as the link drains it. So the source fills its ring with
random floats on the first lap, and after that writes only a new stamp every 64 KiB. The sink checks
every stamp, times the laps in the middle, and checks every item of the last lap.
"""

import time
from typing import Any

import cupy
import numpy as np

from doorbell import flow
from measuring import MIB, Run, check

PIECE, RING = 16 * MIB, 128 * MIB
# These are in floats.
LAP, STAMP_SPACING = RING // 4, 16384
TIMED_FROM, TIMED_TO = 2 * LAP, 18 * LAP
FACTOR = np.float32(2)


def stamps(position: int, length: int) -> tuple[slice, Any]:
    """Where a window at `position` has its stamps, and their values: their own numbers."""
    first = -position % STAMP_SPACING
    numbers = np.arange(position + first, position + length, STAMP_SPACING) // STAMP_SPACING
    return slice(first, None, STAMP_SPACING), numbers


class Trial:
    def __init__(self, pattern: Any, products: Any) -> None:
        self.pattern, self.products = pattern, products
        self.written = self.read = 0
        self.marks: list[tuple[float, int]] = []

    def fill(self, room: Any) -> int:
        if self.written < LAP:
            room[:] = self.pattern[self.written :][: len(room)]
        places, numbers = stamps(self.written, len(room))
        room[places] = numbers
        self.written += len(room)
        return len(room)

    def take(self, items: Any) -> None:
        if len(self.marks) < 2 and self.read >= (TIMED_FROM, TIMED_TO)[len(self.marks)]:
            self.marks.append((time.perf_counter(), self.read))
        places, numbers = stamps(self.read, len(items))
        check(np.array_equal(items[places], numbers * FACTOR), "python/flow")
        if len(self.marks) == 2:
            expected = self.products[self.read % LAP :][: len(items)]
            expected[places] = numbers * FACTOR
            check(np.array_equal(items, expected), "python/flow")
        self.read += len(items)

    def seconds_a_piece(self, block: flow.Block) -> float:
        chain = flow.Flow(piece_size=PIECE, ring_size=RING)
        source = flow.source(self.fill, np.float32).take(TIMED_TO + LAP)
        chain.connect(source, block, flow.sink(self.take, np.float32))
        chain.run()
        check(self.read == TIMED_TO + LAP, "python/flow")
        (start, first), (end, last) = self.marks
        return (end - start) / ((last - first) * 4 / PIECE)


def compare(run: Run) -> None:
    # Two laps, so that a window which crosses the ring's end is one slice here too.
    pattern = np.tile(np.random.default_rng().random(LAP, np.float32), 2)
    products = pattern * FACTOR
    native = flow.multiply_by(np.float32, float(FACTOR))
    in_python = flow.gpu_block(
        lambda x, y: cupy.multiply(x, FACTOR, out=y), [np.float32], [np.float32], pointwise=True
    )
    trials = {
        "python/flow/native-block": lambda: Trial(pattern, products).seconds_a_piece(native),
        "python/flow/cupy-block": lambda: Trial(pattern, products).seconds_a_piece(in_python),
    }
    run.compare(trials, PIECE, "GB/s")
