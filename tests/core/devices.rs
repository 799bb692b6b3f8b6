//! `doorbell --device all`. The fake's timings mean nothing, so what is concluded from rates is
//! tested in program/report/devices.

use std::fs;
use std::process::Command;

use assert_cmd::assert::OutputAssertExt;
use doorbell::sys::{CUDA_ERROR_OUT_OF_MEMORY, CUDA_ERROR_UNKNOWN};
use serde_json::Value;

use crate::support::{Fake, doorbell_on, doorbell_without_driver, gpu, profile, stdout_of};

const ALL: [&str; 6] = ["--device", "all", "--max-size", "4M", "--samples", "2"];
const WAYS: [&str; 3] = ["upload", "download", "duplex"];

/// Standard output and standard error, after checking the exit status.
#[track_caller]
fn run(command: &mut Command, status: i32) -> (String, String) {
    let output = command.assert().code(status).get_output().clone();
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

/// The run and standard error of two fake GPUs on which some calls fail.
#[track_caller]
fn failing(fail: &str, status: i32) -> (Value, String) {
    let fake = Fake::new(profile::TWO_GPUS);
    let (out, error) =
        run(fake.doorbell().args(ALL).arg("--json").env("FAKE_CUDA_FAIL", fail), status);
    (serde_json::from_str(&out).unwrap_or_default(), error)
}

fn row<'a>(run: &'a Value, part: &str, id: &str) -> Option<&'a Value> {
    run[part].as_array().unwrap().iter().find(|row| row["id"] == id)
}

#[test]
fn two_gpus_are_measured_alone_and_together_in_every_view() {
    let (fake, folder) = (Fake::new(profile::TWO_GPUS), tempfile::tempdir().unwrap());
    let files = ["--save", "a.json", "--csv", "a.csv", "--html", "a.html"];
    let shown = stdout_of(fake.doorbell().args(ALL).args(files).current_dir(&folder));
    assert!(shown.starts_with("2 × fake") && shown.contains("0000:fb:00.0"), "{shown}");
    assert_eq!(shown.lines().filter(|line| line.starts_with(" sum ")).count(), 3, "{shown}");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
    let report = ["report", "a.json"];
    assert_eq!(stdout_of(doorbell_without_driver().args(report).current_dir(&folder)), shown);

    let [saved, csv, page] = ["a.json", "a.csv", "a.html"]
        .map(|name| fs::read_to_string(folder.path().join(name)).unwrap());
    assert!(page.contains("Several GPUs at once") && page.contains("0000:fb:00.0"));
    let saved: Value = serde_json::from_str(&saved).unwrap();
    assert_eq!(saved["compared_gpus"][1]["ordinal"], 1);
    for way in WAYS {
        let median = |what: &str| {
            let id = format!("devices/{way}/{what}");
            let found = row(&saved, "measurements", &id).unwrap();
            assert!(found["samples"] == 2 && csv.contains(&format!(",{id},4194304,GB/s,")), "{id}");
            found["median"].as_f64().unwrap()
        };
        let is_close = |a: f64, b: f64| (a / b - 1.0).abs() < 1e-3;
        // The median of two samples is their mean, so the medians add up.
        assert!(is_close(median("sum"), median("together/0") + median("together/1")), "{saved}");
        for gpu in 0..2 {
            let ratio = median(&format!("together/{gpu}")) / median(&format!("alone/{gpu}"));
            let id = format!("devices/{way}/ratio/{gpu}");
            match row(&saved, "derived", &id) {
                Some(found) => assert!(is_close(found["value"].as_f64().unwrap(), ratio), "{id}"),
                None => assert!(row(&saved, "skipped", &id).is_some(), "{id}"),
            }
        }
    }
}

#[test]
fn one_gpu_has_nothing_to_share() {
    let gpu = gpu();
    let shown = stdout_of(doorbell_on(&gpu).args(ALL));
    let is_alone = gpu.driver().device_count().unwrap() == 1;
    assert_eq!(shown.contains("nothing to share"), is_alone, "{shown}");
    assert_eq!(shown.contains(" sum "), !is_alone, "{shown}");
    assert_eq!(shown.lines().filter(|line| line.starts_with(" GPU 0  ")).count(), 3, "{shown}");
}

#[test]
fn a_gpu_that_does_not_open_is_listed_and_the_other_keeps_its_number() {
    let fail = |times| format!("cuDevicePrimaryCtxRetain 0 {times} {CUDA_ERROR_OUT_OF_MEMORY}");
    let (result, error) = failing(&fail(1), 0);
    assert!(error.contains("GPU 0 cannot be opened"), "{error}");
    assert!(row(&result, "skipped", "devices/0").unwrap().to_string().contains("OUT_OF_MEMORY"));
    assert!(row(&result, "measurements", "devices/upload/alone/1").is_some());
    assert_eq!(result["measurements"].as_array().unwrap().len(), 3);
    assert!(failing(&fail(2), 3).1.contains("no GPU could be opened"));
    for machine in [profile::NO_DEVICE, profile::STUB] {
        assert_eq!(run(Fake::new(machine).doorbell().args(ALL), 3).0, "");
    }
}

#[test]
fn where_one_gpu_lacks_memory_all_use_a_smaller_size() {
    let (result, _) = failing(&format!("cuMemAlloc 4 1 {CUDA_ERROR_OUT_OF_MEMORY}"), 0);
    assert!(result["measurements"].as_array().unwrap().iter().all(|row| row["size"] == 2 << 20));
    assert!(row(&result, "skipped", "devices").unwrap().to_string().contains("over 2 MiB"));
}

/// Each GPU uploads once to prepare and twice to warm up alone. Then they warm up together.
#[test]
fn a_copy_that_fails_or_does_nothing_names_its_gpu_and_stops_the_other() {
    let (_, error) = failing("cuMemcpyHtoDAsync 5 1 0", 1);
    assert!(error.contains("alone at 4 MiB: GPU 1: the bytes that arrived are not"), "{error}");
    let (_, error) = failing("cuMemcpyHtoDAsync 6 1000000000 0", 1);
    assert!(error.contains("together at 4 MiB: GPU 0: the bytes that arrived are not"), "{error}");
    let (result, error) = failing(&format!("cuMemcpyHtoDAsync 6 1 {CUDA_ERROR_UNKNOWN}"), 1);
    assert!(error.contains("together at 4 MiB: GPU ") && error.contains("UNKNOWN"), "{error}");
    assert!(result["incomplete"].is_string());
}

#[test]
fn what_takes_one_gpu_refuses_all() {
    let commands =
        ["bench", "inspect", "explain", "pipeline", "flow zeros", "report --bundled", "--full"];
    for command in commands.into_iter().chain(["trace -- true", "run -- true"]) {
        let mut program = doorbell_without_driver();
        let (out, error) = run(program.args(["--device", "all"]).args(command.split(' ')), 2);
        assert!(out.is_empty() && error.contains("`doorbell --device all`"), "{command}: {error}");
    }
    let (_, error) = run(doorbell_without_driver().args(["--device", "both"]), 2);
    assert!(error.contains("a GPU's number, or `all`"), "{error}");
}
