"""Runs a loop with its flaws, with none, or with each mended in turn. savings.py drives it."""

import json
import statistics
import sys
import time
from collections.abc import Callable, Collection

Step = Callable[[Collection[str]], None]
"""One step, given the flaws that are mended."""


def main(step: Step, wait: Callable[[], object], flaws: list[str], steps: int) -> None:
    def seconds(mended: Collection[str], steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            step(mended)
        wait()
        return time.perf_counter() - start

    def settled_seconds(mended: Collection[str], steps: int) -> float:
        # One step first, so that it neither finds the last variant's cache nor pays for its own.
        seconds(mended, 1)
        return seconds(mended, steps)

    wait()
    match sys.argv[1:]:
        case ["flawed"]:
            seconds([], steps)
        case ["mended"]:
            seconds(flaws, steps)
        case ["savings"]:
            variants = [[], *([flaw] for flaw in flaws)]
            seconds([], 2)
            # Turns, so that all meet the same noise.
            rounds = [[settled_seconds(some, steps // 20) for some in variants] for _ in range(5)]
            saved = {
                flaw: 20 * statistics.median(row[0] - row[column] for row in rounds)
                for column, flaw in enumerate(flaws, 1)
            }
            print(json.dumps(saved))
        case _:
            sys.exit(f"usage: {sys.argv[0]} flawed|mended|savings")
