"""Checks that a real CUDA runtime is handed a hook for each function that `trace` must see.

The runtime runs against a stand-in for libcuda, made here from the headers of a newer CUDA, that
has every function at every version. It notes where the runtime stores each answer, and at the end
says which of those places lead into the shim.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

NEEDED = re.compile(
    r"cu(Memcpy|Memset|Launch(Kernel|CooperativeKernel$)|GraphLaunch|GraphInstantiate"
    r"|\w+Synchronize|Mem(Alloc|Free|Host(Alloc|Register|Unregister))|Stream(Create|\w+Capture$))"
)
DRIVER = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
%(functions)s
static const struct { const char *name; int since, per_thread; void *address; } ALL[] = {%(rows)s};
static struct { const char *name; void **place; } answers[4096];
static int count;

int cuDriverGetVersion(int *version) { return *version = 13000, 0; }

int cuGetProcAddress_v2(const char *name, void **place, int version, long flags, int *status) {
    *place = 0;
    for (int i = 0; i < sizeof ALL / sizeof *ALL; i++)
        if (!strcmp(ALL[i].name, name) && ALL[i].since <= version &&
            ALL[i].per_thread <= (flags == 2))
            *place = ALL[i].address;
    if (status) *status = !*place;
    if (*place) answers[count].name = strdup(name), answers[count++].place = place;
    return 0;
}

int cuGetProcAddress(const char *name, void **place, int version, long flags) {
    return cuGetProcAddress_v2(name, place, version, flags, 0);
}

// The runtime's first call once it has looked everything up.
int cuInit(unsigned flags) {
    for (Dl_info info; count--;)
        printf("%%s %%s\n", answers[count].name,
               dladdr(*answers[count].place, &info) ? info.dli_fname : "?");
    count = 0;
    return 100;
}
"""
WRITTEN_OUT = {
    "cuDriverGetVersion": "int *",
    "cuGetProcAddress": "const char *, void **, int, long",
    "cuGetProcAddress_v2": "const char *, void **, int, long, int *",
    "cuInit": "unsigned",
}
PROGRAM = "int cudaGetDeviceCount(int *); int main() { int n; return !cudaGetDeviceCount(&n); }"


def stand_in(include: Path) -> str:
    """A function's second version has the suffix _v2, and so on."""
    pattern = r"\*PFN_(cu[A-Za-z0-9]+)_v(\d+)(_pt..)?\)"
    found = re.findall(pattern, (include / "cudaTypedefs.h").read_text())
    variants: defaultdict[str, set[tuple[int, str]]] = defaultdict(set)
    for name, since, stream in found:
        variants[name].add((int(since), stream))
    symbols, rows = set(), []
    for name, some in variants.items():
        plain = sorted(since for since, stream in some if not stream)
        for since, stream in sorted(some, key=lambda it: (bool(it[1]), it[0])):
            number = sum(version <= since for version in plain)
            symbol = name + (f"_v{number}" if number > 1 else "") + stream
            symbols.add(symbol)
            rows.append(f'{{"{name}", {since}, {int(bool(stream))}, {symbol}}}')
    functions = [
        f"int {it}({WRITTEN_OUT[it]});" if it in WRITTEN_OUT else f"int {it}() {{ return 100; }}"
        for it in symbols
    ]
    return DRIVER % {"functions": "\n".join(functions), "rows": ",\n".join(rows)}


def check(doorbell: Path, folder: Path, runtime: Path) -> list[str]:
    link = [str(runtime), f"-Wl,-rpath,{runtime.parent}", "-ldl", "-lrt", "-lpthread", "-lstdc++"]
    subprocess.run(["cc", "program.c", *link], cwd=folder, check=True)
    command = [str(doorbell), "trace", "--json", "--output", "report", "--", "./a.out"]
    environment = {"LD_LIBRARY_PATH": str(folder)}
    lines = subprocess.check_output(command, cwd=folder, env=environment, text=True).splitlines()
    answers = [(line.split()[0], "libdoorbell_shim" in line) for line in lines]
    needed = [(name, is_hooked) for name, is_hooked in answers if NEEDED.match(name)]
    calls = {
        row["name"]: row["calls"] for row in json.loads((folder / "report").read_text())["api"]
    }
    hooked = sum(is_hooked for _, is_hooked in answers)
    print(f"{runtime.name}: {len(answers)} look-ups, {hooked} hooked, {len(needed)} needed")
    faults = [f"{name} has no hook" for name, is_hooked in needed if not is_hooked]
    if len(needed) < 60 or calls.get("cuInit") != 1 or calls["cuGetProcAddress"] < len(answers):
        faults.append(f"too little was seen: {calls}")
    if hooked == len(answers):
        faults.append("functions that are not in the table must be left alone")
    return [f"{runtime}: {fault}" for fault in faults]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("doorbell", type=Path, help="the program")
    parser.add_argument("include", type=Path, help="the folder of cudaTypedefs.h")
    parser.add_argument("runtimes", type=Path, nargs="+", help="libcudart, shared or static")
    args, faults = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "driver.c").write_text(stand_in(args.include))
        (folder / "program.c").write_text(PROGRAM)
        build = [
            "cc",
            "-shared",
            "-fPIC",
            "-Wl,-Bsymbolic",
            "driver.c",
            "-ldl",
            "-o",
            "libcuda.so.1",
        ]
        subprocess.run(build, cwd=folder, check=True)
        for runtime in args.runtimes:
            faults += check(args.doorbell.resolve(), folder, runtime.resolve())
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
