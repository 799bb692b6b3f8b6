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


def workloads() -> dict[str, tuple[Callable[[], object], int]]:
    """Each with how many times a sample runs it."""
    import torch
    import torchvision  # type: ignore[import-not-found]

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


def trial(workers: Iterator[subprocess.Popen[str]], workload: str) -> measuring.Trial:
    return lambda: float(ask(next(workers), workload))


def briefly(run: measuring.Run, trials: dict[str, measuring.Trial]) -> dict[str, list[float]]:
    short = copy.copy(run)
    short.allowance = 0
    return short.in_turns(trials)


def main() -> None:
    parser = measuring.arguments(__doc__, mib=1, samples=200)
    parser.add_argument("--doorbell", default="doorbell", help="the program")
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    plain = [sys.executable, __file__, "--serve"]
    commands = {
        "plain": [plain] * PROCESSES,
        "traced": [[args.doorbell, "trace", "--output", os.devnull, "--", *plain]] * PROCESSES,
        "torch-profiler": [[*plain, "profiled"]],
    }
    pipe = subprocess.PIPE
    with contextlib.ExitStack() as stack:
        workers = {
            name: [
                stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True))
                for command in some
            ]
            for name, some in commands.items()
        }
        greetings = [ask(worker, None) for some in workers.values() for worker in some]
        gpu, version = greetings[0].strip().rsplit(" ", 1)
        run = stack.enter_context(measuring.Run(args, gpu, torch=version))
        for workload in "launch-loop", "training":
            trials = {
                f"trace/{workload}/{name}": trial(itertools.cycle(some), workload)
                for name, some in workers.items()
            }
            # The profiler works on its events for seconds, and the next turn would start cold.
            profiled = dict([trials.popitem()])
            for name, seconds in (run.in_turns(trials) | briefly(run, profiled)).items():
                run.record(name, 1, "ms", seconds, counts=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        serve(is_profiled="profiled" in sys.argv)
    else:
        main()
