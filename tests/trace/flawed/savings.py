"""Holds `doorbell trace` against planted flaws. It needs a GPU, PyTorch, CuPy and nvcc.

Each flaw must be found at its line. It must come before another if it really saves more by both 30%
and 2% of the run; closer flaws may come in either order. A saving above a tenth of the run must be
within 30% of what mending it saves. A mended program must get no findings.
"""

import argparse
import itertools
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
FLAW = re.compile(r"(?:#|//) (\w+): ([a-z]+(?:-[a-z]+)+)$")
LEAST_SHARE, TOLERANCE = 0.1, 0.3
NOISE = 0.02
"""Real savings that differ by less than this share of the run are in no order."""


def output(*command: str | Path) -> Any:
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def check(doorbell: str, source: Path, command: list[str | Path]) -> list[str]:
    """Prints a row for each flaw, and gives what is wrong."""
    flawed, mended = (
        output(doorbell, "trace", "--json", "--", *command, mode) for mode in ("flawed", "mended")
    )
    real: dict[str, float] = output(*command, "savings")
    run, found, faults = flawed["seconds"], {}, []
    for finding in flawed["findings"]:
        site = finding["site"] or {}
        key = finding["id"], Path(site.get("file") or "").name, site.get("line")
        found[key] = finding["saving_seconds"]
    predicted: dict[str, float] = {}
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if not (flaw := FLAW.search(line)):
            continue
        name, place = flaw[1], f"{source.name}:{number}"
        saving = predicted[name] = found.pop((flaw[2], source.name, number), 0)
        share = f"{saving / run:.0%}"
        print(f"| {place} | {flaw[2]} | {share} | {saving:.3f} | {real[name]:.3f} |", flush=True)
        if not saving:
            faults.append(f"{place} was not found")
        if max(saving, real[name]) > LEAST_SHARE * run and abs(saving / real[name] - 1) > TOLERANCE:
            faults.append(f"the saving of {place} is off")
    for a, b in itertools.permutations(predicted, 2):
        is_clearly_more = real[a] > max((1 + TOLERANCE) * real[b], real[b] + NOISE * run)
        if is_clearly_more and predicted[a] < predicted[b]:
            faults.append(f"{source.name} has {b} before {a}")
    for key, saving in found.items():
        print(f"{source.name}: also {key}, {saving}", file=sys.stderr)
    return faults + [f"mended, {source.name} has {finding}" for finding in mended["findings"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("doorbell", help="the program")
    parser.add_argument("sources", nargs="*", default=["train.py", "arrays.py", "solver.cu"])
    args, faults = parser.parse_args(), []
    print("| flaw | finding | of the run | predicted, s | really saved, s |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for source in (HERE / name for name in args.sources):
            command: list[str | Path] = [sys.executable, source]
            if source.suffix == ".cu":
                command = [Path(folder, source.stem)]
                subprocess.run(["nvcc", "-g", "-O2", source, "-o", *command], check=True)
            faults += check(args.doorbell, source, command)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
