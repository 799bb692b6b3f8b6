"""Measures ordinary programs, plain and under `doorbell run`, in turns.

They are in ordinary/, and never import doorbell. Each sample is a new process, which times its own
copies and checks their bytes. `run/process/…` is that process from start to end. `busy` is the C++
program again, beside a spinning process for each CPU. `launch-loop` is benchmark_trace.py's.
Those that stage for themselves get --memcpy, and so does the one that shows what it costs.
"""

import collections
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import benchmark_trace
import measuring

ORDINARY = Path(__file__).resolve().parent / "ordinary"
FRAMEWORKS = [sys.executable, str(ORDINARY / "frameworks.py")]
CPP = ["linear", "default-kind", "shapes", "small", "short-memcpy", "ranks", "busy"]
TORCH = ["torch-weights", "torch-inference", "torch-loader", "torch-pin", "safetensors"]
PROGRAMS = [
    *(f"cpp-{name}" for name in CPP),
    *TORCH,
    "cupy",
    "cupy-asarray",
    "numba",
    "jax",
    "launch-loop",
]
WITH_MEMCPY = {"safetensors", "cupy-asarray", "jax", "cpp-short-memcpy"}


def prepare(program: str, folder: Path) -> list[str]:
    """Makes what the program needs, and gives its command."""
    built, weights = folder / "copies", str(folder / "weights.safetensors")
    if program.startswith("cpp-"):
        if not built.exists():
            subprocess.run(["nvcc", "-O2", ORDINARY / "copies.cu", "-o", built], check=True)
        return [str(built), "linear" if program == "cpp-busy" else program.removeprefix("cpp-")]
    if program == "safetensors":
        subprocess.run([*FRAMEWORKS, "save-weights", weights], check=True)
        return [*FRAMEWORKS, program, weights]
    return [*FRAMEWORKS, program]


@contextlib.contextmanager
def busy_cpus() -> Iterator[None]:
    # Each ends with this process, however that ends.
    spin = [sys.executable, "-c", f"import os\nwhile os.getppid() == {os.getpid()}: pass"]
    spinners = [subprocess.Popen(spin) for _ in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def compare(run: measuring.Run, program: str, commands: dict[str, list[str]]) -> None:
    parts: dict[str, list[float]] = collections.defaultdict(list)
    suffix = "-busy" if program == "cpp-busy" else ""

    def trial(way: str) -> measuring.Trial:
        def once() -> float:
            start = time.perf_counter()
            output = subprocess.check_output(commands[way], text=True)
            for name, seconds in map(str.split, output.splitlines()):
                parts[f"run/{name}{suffix}/{way}"].append(float(seconds))
            return time.perf_counter() - start

        return once

    with busy_cpus() if suffix else contextlib.nullcontext():
        trials = {f"run/process/{program}/{way}": trial(way) for way in commands}
        whole = run.in_turns(trials, warm_ups=0)
    for name, seconds in [*sorted(parts.items()), *whole.items()]:
        run.record(name, 1, "ms", seconds, count=1)


def launch_loop(run: measuring.Run, ways: dict[str, list[str]]) -> None:
    with benchmark_trace.serving(benchmark_trace.servers(ways)) as (workers, _):
        trials = benchmark_trace.trials(workers, "run", "launch-loop")
        for name, seconds in run.in_turns(trials).items():
            run.record(name, 1, "ms", seconds, count=1)


def main() -> None:
    parser = measuring.arguments(__doc__, mib=1, samples=200)
    parser.add_argument("--doorbell", default="doorbell", help="the program")
    parser.add_argument("--only", nargs="+", choices=PROGRAMS, default=PROGRAMS, metavar="PROGRAM")
    args = parser.parse_args()
    ask = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    gpu = subprocess.check_output(ask, text=True).splitlines()[0]
    with measuring.Run(args, gpu) as run, tempfile.TemporaryDirectory() as folder:
        for program in args.only:
            options = ["--memcpy"] if program in WITH_MEMCPY else []
            ways = {"plain": [], "helped": [args.doorbell, "run", "--quiet", *options, "--"]}
            if program == "launch-loop":
                launch_loop(run, ways)
            else:
                command = prepare(program, Path(folder))
                compare(run, program, {way: prefix + command for way, prefix in ways.items()})


if __name__ == "__main__":
    main()
