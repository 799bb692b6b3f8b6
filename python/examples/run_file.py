"""Writing a run file by the rule that doorbell's commands follow, in docs/commands.md."""

import itertools
import json
import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn


class RunFile:
    """Refuses, when it is made, a path that cannot be written or would destroy something."""

    def __init__(self, path: Path, inputs: Iterable[Path] = ()) -> None:
        self.name = path
        self.path = Path(os.path.realpath(path))
        self.stream: int | None = None
        try:
            if path.exists() and any(path.samefile(each) for each in inputs if each.exists()):
                self.refuse("this script reads it. Name another file")
            self.stream = open_stream(path)
            if self.stream is None:
                self.check()
        except OSError as error:
            self.refuse(f"{error.strerror}. Name another file")
        # Until the run is finished, it is kept beside an earlier one.
        self.so_far = unused_name(self.path) if self.holds_something() else self.path

    def refuse(self, why: str) -> NoReturn:
        print(f"cannot write {self.name}: {why}", file=sys.stderr)
        raise SystemExit(2)

    def holds_something(self) -> bool:
        return self.stream is None and self.path.exists() and self.path.stat().st_size > 0

    def check(self) -> None:
        if not os.access(self.path.parent, os.W_OK | os.X_OK):
            self.refuse(f"no file can be made in {self.path.parent}. Name another folder")
        if self.path.exists() and not (
            os.access(self.path, os.W_OK) and self.path.stat().st_mode & 0o222
        ):
            self.refuse("it is read-only. Name another file, or make it writable")
        if self.holds_something() and not is_run(self.path):
            self.refuse("it exists, and is not a run file. Name another file, or remove it first")

    def takes_standard_output(self) -> bool:
        return self.stream is not None and os.path.sameopenfile(self.stream, 1)

    def save(self, run: dict[str, Any]) -> None:
        """Keeps a run that is still going, whole or not at all."""
        if self.stream is not None:
            return
        draft = unused_name(self.so_far)
        try:
            with draft.open("x") as file:
                if self.path.exists():
                    shutil.copymode(self.path, draft)
                file.write(text(run))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.so_far)
        finally:
            draft.unlink(missing_ok=True)

    def finish(self, run: dict[str, Any], whole: bool) -> None:
        """Only a whole run replaces an earlier one."""
        if self.stream is not None:
            with open(self.stream, "w") as file:
                file.write(text(run))
        elif run["measurements"]:
            self.save(run)
            if whole:
                self.so_far.replace(self.path)
            else:
                print(f"What was finished is in {self.so_far}.", file=sys.stderr)


def text(run: dict[str, Any]) -> str:
    return json.dumps(run, indent=1) + "\n"


def is_run(path: Path) -> bool:
    with path.open("rb") as file:
        head = b"".join(file.read(1 << 20).removeprefix(b"\xef\xbb\xbf").split())
    return head.startswith(b"{") and b'"format":' in head and b'"machine":{' in head


def unused_name(path: Path) -> Path:
    """`run.partial.json` for `run.json`."""
    marks = itertools.chain([".partial"], (f".partial-{n}" for n in itertools.count(2)))
    names = (path.with_stem(path.stem + mark) for mark in marks)
    return next(name for name in names if not os.path.lexists(name))


def open_stream(path: Path) -> int | None:
    """A descriptor for what is written as it stands: `-`, /dev/fd/N, a device or a FIFO."""
    if path == Path("-"):
        return os.dup(1)
    if not path.exists():
        return None
    for standard in (1, 2):
        if os.path.samestat(path.stat(), os.fstat(standard)):
            return os.dup(standard)
    while path.is_symlink():
        if path.parent.resolve() == Path("/proc/self/fd").resolve():
            os.write(int(path.name), b"")  # It fails unless the descriptor is open for writing.
            return os.dup(int(path.name))
        path = path.parent / path.readlink()
    return None if path.is_file() else os.open(path, os.O_WRONLY)
