"""The run file that the examples write."""

import json

import pytest

from measuring import Run, arguments, check


def run_with(folder, *options):
    args = arguments(None, mib=1, samples=11).parse_args([str(folder / "run.json"), *options])
    return Run(args, "a GPU")


def test_a_variant_that_is_out_of_time_keeps_three_samples(tmp_path):
    assert run_with(tmp_path, "--seconds", "0").in_turns({"a": lambda: 1}) == {"a": [1, 1, 1]}


def test_samples_become_percentiles_without_the_warm_up(tmp_path):
    run, seconds = run_with(tmp_path), iter([99, *range(11, 0, -1)])
    run.compare({"time": lambda: next(seconds) / 1e3}, 5, "ms")
    run.compare({"rate": lambda: 0.5}, 10**9, "GB/s")
    time, rate = json.loads(run.path.read_text())["measurements"]
    assert [time[key] for key in ("low", "median", "high", "samples")] == [2, 6, 10, 11]
    assert (rate["id"], rate["median"], rate["size"]) == ("rate", 2, 10**9)


def test_wrong_bytes_end_the_run():
    with pytest.raises(SystemExit, match="python/upload"):
        check(False, "python/upload")
