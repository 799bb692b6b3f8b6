"""Measures what `doorbell trace` adds to a PyTorch program's time, beside torch.profiler.

`launch-loop` is 20,000 tiny operations. `training` is a step of ResNet-50 on 64 images, in mixed
precision. Plain, traced and profiled processes live side by side and take turns, so that all meet
the same noise. There are several of each, since one process may be a little faster than the next.
"""

import contextlib
import copy
import itertools
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import measuring

OPERATIONS = 20_000
STEPS = 2
CPUS = 4
PROCESSES = 4
SERVE = [sys.executable, __file__, "--serve"]
Workers = dict[str, list[subprocess.Popen[str]]]


def workloads() -> dict[str, tuple[Callable[[], object], int]]:
    """Each with how many times a sample runs it."""
    import torch
    import torchvision

    state = torch.zeros(64, device="cuda")
    model = torchvision.models.resnet50().cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    images, labels = torch.randn(64, 3, 224, 224).pin_memory(), torch.arange(64).pin_memory()

    def launch_loop() -> None:
        state.zero_()
        for _ in range(OPERATIONS):
            state.add_(1)
        measuring.check(state[0].item() == OPERATIONS, "launch-loop")

    def training() -> None:
        with torch.autocast("cuda", torch.bfloat16):
            scores = model(images.cuda(non_blocking=True))
            loss = torch.nn.functional.cross_entropy(scores, labels.cuda(non_blocking=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()

    return {"launch-loop": (launch_loop, 1), "training": (training, STEPS)}


def serve(is_profiled: bool) -> None:
    """Runs the workload that each line of input names, and prints its time."""
    import torch

    known = workloads()
    for work, _ in known.values():
        work()
    # A loop's speed depends more on which CPUs it has than on tracing, so all have the same.
    cpus = sorted(os.sched_getaffinity(0))[-CPUS:]
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cpus)
    print(torch.cuda.get_device_name(), torch.__version__, flush=True)
    for line in sys.stdin:
        work, times = known[line.strip()]
        profiler: Any = torch.profiler.profile(with_stack=True) if is_profiled else None
        with profiler or contextlib.nullcontext():
            start = time.perf_counter()
            for _ in range(times):
                work()
            seconds = (time.perf_counter() - start) / times
        print(seconds, flush=True)


def ask(worker: subprocess.Popen[str], workload: str | None) -> str:
    assert worker.stdin and worker.stdout
    if workload:
        print(workload, file=worker.stdin, flush=True)
    return worker.stdout.readline() or sys.exit(f"{worker.args!r} has failed")


def servers(prefixes: dict[str, list[str]]) -> dict[str, list[list[str]]]:
    return {name: [[*prefix, *SERVE]] * PROCESSES for name, prefix in prefixes.items()}


@contextlib.contextmanager
def serving(commands: dict[str, list[list[str]]]) -> Iterator[tuple[Workers, str]]:
    """The workers, once all are ready, and the GPU and PyTorch's version as they give them."""
    pipe, environment = subprocess.PIPE, os.environ | {"OMP_NUM_THREADS": "1"}
    with contextlib.ExitStack() as stack:

        def start(command: list[str]) -> subprocess.Popen[str]:
            worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment)
            return stack.enter_context(worker)

        workers = {name: list(map(start, some)) for name, some in commands.items()}
        greetings = [ask(worker, None) for some in workers.values() for worker in some]
        yield workers, greetings[0].strip()


def trials(workers: Workers, group: str, workload: str) -> dict[str, measuring.Trial]:
    def trial(some: Iterator[subprocess.Popen[str]]) -> measuring.Trial:
        return lambda: float(ask(next(some), workload))

    return {
        f"{group}/{workload}/{name}": trial(itertools.cycle(it)) for name, it in workers.items()
    }


def briefly(run: measuring.Run, trials: dict[str, measuring.Trial]) -> dict[str, list[float]]:
    short = copy.copy(run)
    short.allowance = 0
    return short.in_turns(trials)


def main() -> None:
    parser = measuring.arguments(__doc__, mib=1, samples=200)
    parser.add_argument("--doorbell", default="doorbell", help="the program")
    args = parser.parse_args()
    traced = [args.doorbell, "trace", "--output", os.devnull, "--"]
    commands = servers({"plain": [], "traced": traced}) | {"torch-profiler": [[*SERVE, "profiled"]]}
    with serving(commands) as (workers, greeting):
        gpu, version = greeting.rsplit(" ", 1)
        with measuring.Run(args, gpu, torch=version) as run:
            for workload in "launch-loop", "training":
                some = trials(workers, "trace", workload)
                # The profiler works on its events for seconds, and the next turn would start cold.
                profiled = dict([some.popitem()])
                for name, seconds in (run.in_turns(some) | briefly(run, profiled)).items():
                    run.record(name, 1, "ms", seconds, count=1)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        serve(is_profiled="profiled" in sys.argv)
    else:
        main()
