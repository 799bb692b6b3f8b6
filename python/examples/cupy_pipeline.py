"""The modes of `doorbell pipeline` in plain CuPy: up, kernel and down, by each kind of memory.

`doorbell report` shows the run file's table and timelines beside those of the Rust program.
"""

import ctypes
import functools
import time
from collections.abc import Callable
from typing import Any

import cupy
import cupyx
import numpy as np

from measuring import MIB, Run, arguments, check, positive
from timeline import Recorder

MULTIPLIER, INCREMENT = 1664525, 1013904223
STREAMS = 3
DEFAULT = "legacy stream"
LIBCUDA = ctypes.CDLL("libcuda.so.1")

# Steps a random number generator `work` times for each byte, and once more. The assembly keeps the
# compiler from folding the steps into one.
KERNEL = r"""
template <int COUNT> __device__ unsigned steps(unsigned x) {
#pragma unroll
    for (int step = 0; step < COUNT; step++)
        asm volatile("mad.lo.u32 %0, %0, 1664525, 1013904223;" : "+r"(x));
    return x;
}
extern "C" __global__ void process(const unsigned *in, unsigned *out, size_t count, unsigned work) {
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    unsigned x = steps<1>(in[i]), left = work;
    for (; left >= 8; left -= 8) x = steps<32>(x);
    for (; left > 0; left--) x = steps<4>(x);
    out[i] = x;
}
"""


def reference(words: Any, work: int) -> Any:
    multiplier, increment = 1, 0
    for _ in range(4 * work + 1):
        multiplier = multiplier * MULTIPLIER % 2**32
        increment = (increment * MULTIPLIER + INCREMENT) % 2**32
    return words * np.uint32(multiplier) + np.uint32(increment)


def mapped(pinned: Any) -> Any:
    """Pinned memory as a CuPy array. With unified addressing, kernels use the host's address."""
    memory = cupy.cuda.UnownedMemory(pinned.ctypes.data, pinned.nbytes, pinned)
    return cupy.ndarray(pinned.shape, pinned.dtype, cupy.cuda.MemoryPointer(memory, 0))


def prefetch_to_host(memory: Any, stream: Any) -> None:
    """On CUDA 13, CuPy's own `prefetch` can name only a GPU, so this one call is the driver's."""
    address, size, cpu = ctypes.c_uint64(memory.ptr), ctypes.c_size_t(memory.size), -1
    if code := LIBCUDA.cuMemPrefetchAsync(address, size, cpu, ctypes.c_void_p(stream.ptr)):
        raise RuntimeError(f"cuMemPrefetchAsync failed with code {code}")


class Pipeline:
    """Each mode is a method that queues one batch. Its result is in the array that it returns."""

    def __init__(self, size: int, chunks: int, work: int | None) -> None:
        count = size // 4
        self.input = np.random.default_rng().integers(2**32, size=count, dtype=np.uint32)
        self.output = np.zeros_like(self.input)
        self.pinned_in, self.pinned_out = (cupyx.zeros_pinned(count, np.uint32) for _ in range(2))
        self.pinned_in[:] = self.input
        self.gpu_in, self.gpu_out = (cupy.zeros(count, np.uint32) for _ in range(2))
        self.mapped_in, self.mapped_out = mapped(self.pinned_in), mapped(self.pinned_out)
        self.managed = cupy.ndarray(count, np.uint32, cupy.cuda.malloc_managed(size))
        words = (ctypes.c_uint32 * count).from_address(self.managed.data.ptr)
        self.managed_on_host = np.ctypeslib.as_array(words)
        edges = [count * chunk // chunks for chunk in range(chunks + 1)]
        self.parts = [slice(edges[chunk], edges[chunk + 1]) for chunk in range(chunks)]
        self.streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(STREAMS)]
        self.blocking_streams = [cupy.cuda.Stream() for _ in range(STREAMS)]
        self.kernel, self.recorder = cupy.RawKernel(KERNEL, "process"), Recorder(3 * chunks)
        self.work = work or self.work_as_long_as_a_copy()
        self.expected = reference(self.input, self.work)

    def work_as_long_as_a_copy(self) -> int:
        def seconds(action: Callable[[], object]) -> float:
            start = time.perf_counter()
            action()
            cupy.cuda.runtime.deviceSynchronize()
            return time.perf_counter() - start

        self.work = 256
        kernel = min(seconds(lambda: self.process(self.gpu_in, self.gpu_out)) for _ in range(3))
        copy = min(seconds(lambda: self.gpu_in.set(self.pinned_in)) for _ in range(3))
        return max(round(self.work * copy / kernel), 1)

    def process(self, source: Any, target: Any, chunk: int = 0, row: str = DEFAULT) -> None:
        count = source.size
        with self.recorder.span("kernel", chunk, row):
            values = (source, target, np.uint64(count), np.uint32(self.work))
            self.kernel((-(-count // 256),), (256,), values)

    def one_piece(self, source: Any, target: Any) -> Any:
        with self.recorder.span("upload", 0, DEFAULT):
            self.gpu_in.set(source)
        self.process(self.gpu_in, self.gpu_out)
        with self.recorder.span("download", 0, DEFAULT):
            self.gpu_out.get(out=target)
        return target

    def sync(self) -> Any:
        return self.one_piece(self.input, self.output)

    def pinned(self) -> Any:
        return self.one_piece(self.pinned_in, self.pinned_out)

    def naive(self) -> Any:
        """It has pinned memory, chunks and streams, and two mistakes that undo them."""
        for chunk, part in enumerate(self.parts):
            stream, row = self.blocking_streams[chunk % STREAMS], f"stream {chunk % STREAMS}"
            with stream, self.recorder.span("upload", chunk, row):
                self.gpu_in[part].set(self.pinned_in[part])
            # Outside the `with`, this is in the default stream, which takes turns with the others.
            self.process(self.gpu_in[part], self.gpu_out[part], chunk)
            # `get` waits for its result, so the next chunk is not even queued until this has ended.
            with stream, self.recorder.span("download", chunk, row):
                self.gpu_out[part].get(out=self.pinned_out[part])
        return self.pinned_out

    def overlapped(self) -> Any:
        for chunk, part in enumerate(self.parts):
            stream, row = self.streams[chunk % STREAMS], f"stream {chunk % STREAMS}"
            with stream:
                with self.recorder.span("upload", chunk, row):
                    self.gpu_in[part].set(self.pinned_in[part])
                self.process(self.gpu_in[part], self.gpu_out[part], chunk, row)
                with self.recorder.span("download", chunk, row):
                    self.gpu_out[part].get(out=self.pinned_out[part], blocking=False)
        return self.pinned_out

    def zero_copy(self) -> Any:
        self.process(self.mapped_in, self.mapped_out)
        return self.pinned_out

    def faults(self) -> Any:
        self.process(self.managed, self.managed)
        return self.touch_managed()

    def prefetch(self) -> Any:
        memory, stream = self.managed.data.mem, cupy.cuda.get_current_stream()
        with self.recorder.span("upload", 0, DEFAULT):
            memory.prefetch(stream)
        self.process(self.managed, self.managed)
        with self.recorder.span("download", 0, DEFAULT):
            prefetch_to_host(memory, stream)
        return self.touch_managed()

    def touch_managed(self) -> Any:
        """The result is back only when the CPU can read each page of it."""
        with self.recorder.span("wait"):
            cupy.cuda.runtime.deviceSynchronize()
        with self.recorder.span("cpu"):
            self.managed_on_host[::1024].sum()
        return self.managed_on_host

    def batch(self, name: str, mode: Callable[[], Any], timelines: list[Any] | None) -> float:
        """Times one batch and checks it. Given a list, it adds the batch's timeline to that."""
        if mode in (self.faults, self.prefetch):
            self.managed_on_host[:] = self.input
        self.gpu_in.fill(0)
        self.gpu_out.fill(0)
        self.recorder.start(recording=timelines is not None)
        result = mode()
        with self.recorder.span("wait"):
            cupy.cuda.runtime.deviceSynchronize()
        seconds = time.perf_counter() - self.recorder.origin
        check(np.array_equal(result, self.expected), name)
        result.fill(0)
        if timelines is not None:
            timelines.append((seconds, self.recorder.rows()))
        return seconds


NAIVE_CAUSE = (
    "The kernel is in the default stream, which takes turns with every blocking stream, and the "
    "host reads each chunk's result before it queues the next."
)


def compare(run: Run, pipeline: Pipeline) -> None:
    chunks = len(pipeline.parts)
    modes = {
        "pipeline/sync": (pipeline.sync, 1),
        "pipeline/pinned": (pipeline.pinned, 1),
        "pipeline/default-stream": (pipeline.naive, chunks),
        "pipeline/streams": (pipeline.overlapped, chunks),
        "pipeline/zerocopy": (pipeline.zero_copy, 1),
        "pipeline/managed/faults": (pipeline.faults, 1),
        "pipeline/managed/prefetch": (pipeline.prefetch, 1),
    }
    if not cupy.cuda.Device().attributes["ConcurrentManagedAccess"]:
        run.skip("pipeline/managed/prefetch", "this device cannot prefetch managed memory")
        del modes["pipeline/managed/prefetch"]
    recorded: dict[str, list[Any]] = {name: [] for name in modes}
    trials = {}
    for name, (mode, _) in modes.items():
        trials[name] = functools.partial(pipeline.batch, name, mode, None)
        trials[f"{name}/recorded"] = functools.partial(pipeline.batch, name, mode, recorded[name])
    seconds = run.in_turns(trials)
    run.data["pipeline"] = {
        "size": pipeline.input.nbytes,
        "streams": STREAMS,
        "work": pipeline.work,
    }
    run.data["timelines"] = []
    for name, (mode, count) in modes.items():
        batches = sorted(recorded[name][1:], key=lambda batch: batch[0])
        timeline = {"id": name, "chunks": count, "rows": batches[len(batches) // 2][1]}
        timeline["cause"] = NAIVE_CAUSE if mode == pipeline.naive else None
        run.data["timelines"].append(timeline)
        for each in (name, f"{name}/recorded"):
            run.record(each, count, "ms", seconds[each], count=count)


def main() -> None:
    parser = arguments(__doc__, mib=128, samples=9)
    parser.add_argument("--chunks", type=positive, default=16, help="default 16")
    parser.add_argument("--work", type=positive, help="steps a byte (default: as long as a copy)")
    args = parser.parse_args()
    if args.chunks > 4096:
        parser.error("--chunks can be 4096 at most")
    gpu = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    with Run(args, f"{gpu}, from CuPy", cupy=cupy.__version__) as run:
        compare(run, Pipeline(args.mib * MIB, args.chunks, args.work))


if __name__ == "__main__":
    main()
