"""The build backend: maturin, with the `doorbell` program added to the wheel's scripts.

maturin builds either a module or a program. The program cannot live in the module, since it defines
symbols that must stand in front of libc's.
"""

import argparse
import json
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import maturin

Settings = Mapping[str, Any] | None

# maturin adds a folder of this name to the wheel, if there is one.
DATA = Path("doorbell._native.data")
OLDEST_GLIBC = "2.27"

build_sdist = maturin.build_sdist
get_requires_for_build_wheel = maturin.get_requires_for_build_wheel
get_requires_for_build_editable = maturin.get_requires_for_build_editable
prepare_metadata_for_build_wheel = maturin.prepare_metadata_for_build_wheel
prepare_metadata_for_build_editable = maturin.prepare_metadata_for_build_editable


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    with program_in_place(config_settings):
        return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    with program_in_place(config_settings):
        return str(maturin.build_editable(wheel_directory, config_settings, metadata_directory))


@contextmanager
def program_in_place(settings: Settings) -> Iterator[None]:
    program = build_program(maturin.get_maturin_pep517_args(settings))
    (DATA / "scripts").mkdir(parents=True, exist_ok=True)
    try:
        shutil.copy(program, DATA / "scripts")
        yield
    finally:
        shutil.rmtree(DATA)


def build_program(maturin_arguments: list[str]) -> str:
    """Builds it for the target and with the profile that the module gets, and gives its path."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--profile", default="release")
    parser.add_argument("--target")
    parser.add_argument("--zig", action="store_true")
    wanted, _ = parser.parse_known_args(maturin_arguments)
    command = ["cargo", "zigbuild" if wanted.zig else "build", "--profile", wanted.profile]
    if wanted.target:
        command += ["--target", f"{wanted.target}.{OLDEST_GLIBC}" if wanted.zig else wanted.target]
    command += ["--locked", "--package=doorbell", "--bin=doorbell"]
    command += ["--message-format=json-render-diagnostics"]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    messages = map(json.loads, output.splitlines())
    return str(next(each["executable"] for each in messages if each.get("executable")))
