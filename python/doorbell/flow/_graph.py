"""Building a flow."""

import itertools
from contextlib import ExitStack

from .. import _native
from .._frameworks import choose_device
from ._block import Block, End
from ._port import count
from ._running import Report, Running


class Flow:
    """A graph of blocks. The runtime adds the rings, and the copies to and from the GPU.

    `piece_size` is the most bytes that one call moves through a port, 1 MiB by default, and
    `ring_size` the bytes in each ring, by default at least 16 MiB and eight pieces.
    """

    def __init__(self, *, piece_size: int | None = None, ring_size: int | None = None) -> None:
        self._piece_size = None if piece_size is None else count(piece_size, "piece_size", 1)
        self._ring_size = None if ring_size is None else count(ring_size, "ring_size", 1)
        self._indices: dict[Block, int] = {}
        self._connections: list[tuple[tuple[int, int], tuple[int, int]]] = []

    def connect(self, *stages: Block | End) -> None:
        """Feeds each from the one before it. A block stands for its first input and output."""
        if len(stages) < 2 or not all(isinstance(stage, Block | End) for stage in stages):
            raise TypeError("connect takes two or more blocks, or their inputs and outputs")
        ends = [End(stage, None, None) if isinstance(stage, Block) else stage for stage in stages]
        if ends[0].input is not None or ends[-1].output is not None:
            raise ValueError("a chain cannot begin at an input, or end at an output")
        for end in ends:
            self._indices.setdefault(end.block, len(self._indices))
        for writer, reader in itertools.pairwise(ends):
            output = self._indices[writer.block], writer.output or 0
            self._connections.append((output, (self._indices[reader.block], reader.input or 0)))

    def start(self, device: int | None = None) -> Running:
        """Leaves the flow running on other threads. A graph that cannot run raises ValueError."""
        _native.check_process()
        device, stack = choose_device(device), ExitStack()
        blocks = [
            (block._make(device, stack), block._name, block._limit) for block in self._indices
        ]
        sizes = self._piece_size, self._ring_size
        return Running(_native.Running(device, blocks, self._connections, *sizes), stack)

    def run(self, device: int | None = None) -> Report:
        """Runs the flow to its end. A block's exception, or Ctrl-C, stops it and is raised here."""
        with self.start(device) as running:
            return running.wait()
