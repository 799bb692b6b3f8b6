//! Every call is seen, however the program reaches the driver, and nothing else changes.

use std::os::unix::process::ExitStatusExt;

use serde_json::json;

use crate::support::{json_of, stdout_of, target_command};
use crate::workshop::{Workshop, api};

#[test]
fn calls_are_seen_by_every_way_to_the_driver() {
    let (linked, unlinked) = (Workshop::linked(), Workshop::with_scenes("-g"));
    let ways = [(&linked, "linked"), (&unlinked, "dlsym"), (&unlinked, "resolver")];
    for (workshop, reach) in ways.into_iter().chain([(&unlinked, "per-thread")]) {
        let trace = workshop.trace_with("./scenes each", |it| _ = it.env("REACH", reach));
        let report = &trace.report;
        let launches = api(report, "cuLaunchKernel");
        assert_eq!(json!([launches["calls"], launches["failed"]]), json!([302, 1]), "{reach}");
        assert_eq!(api(report, "cuCtxGetCurrent")["calls"], 1000);
        assert_eq!(api(report, "cuMemcpyHtoDAsync")["bytes"], 1 << 20);
        assert_eq!(api(report, "cuStreamSynchronize")["bytes"], json!(null));

        let copies = report["copies"].as_array().unwrap().iter();
        let mut copies: Vec<_> =
            copies.map(|it| json!([it["from"], it["to"], it["bytes"]])).collect();
        copies.sort_by_key(ToString::to_string);
        assert_eq!(
            json!(copies),
            json!([["device", "pinned", 4096], ["pageable", "device", 1 << 20]])
        );
        let kernels = report["kernels"].as_array().unwrap().iter();
        let kernels: Vec<_> = kernels.map(|it| json!([it["name"], it["launches"]])).collect();
        assert_eq!(json!(kernels), json!([["empty", 300], ["store_word", 1]]));

        let default_stream = if reach == "per-thread" { 2 } else { 1 };
        assert!(trace.named("cuLaunchKernel").all(|call| call["args"]["stream"] == default_stream));
        assert!(trace.named("cuStreamQuery").next().is_none(), "the shim's own calls are not seen");
    }
}

#[test]
fn the_loader_answers_as_it_would_with_no_shim() {
    let workshop = Workshop::new();
    workshop.cc("plugin.c -shared -fPIC -o plugin.so -ldl -L. -l:libcuda.so.1");
    workshop.cc("loader.c -o loader -ldl");
    let mut plain = target_command(workshop.path("loader"));
    stdout_of(plain.arg(workshop.path("plugin.so")).env("LD_LIBRARY_PATH", workshop.path("")));
    let report = workshop.trace("./loader ./plugin.so").report;
    assert_eq!(api(&report, "cuInit")["calls"], 1);
    assert_eq!(api(&report, "cuDriverGetVersion")["calls"], 1);
}

#[test]
#[cfg_attr(target_arch = "aarch64", ignore = "an emulator does not follow an exec")]
fn threads_forks_and_execs_are_followed() {
    let report = Workshop::linked().trace("./scenes family").report;
    assert_eq!(json!([api(&report, "cuLaunchKernel")["calls"], report["lost"]]), json!([1030, 0]));
    assert_eq!(api(&report, "cuCtxSetCurrent")["calls"], 1 + 4 + 600 + 3 + 1);
    assert_eq!(api(&report, "cuCtxGetCurrent")["calls"], 7 * 300);
    assert_eq!(report["by_process"].as_array().unwrap().len(), 2);
}

#[test]
fn a_capture_is_not_spoiled_and_its_launches_are_no_loss() {
    let report = Workshop::linked().trace("./scenes capture").report;
    assert_eq!(api(&report, "cuLaunchKernel")["calls"], 200);
    assert_eq!(report["findings"], json!([]));
}

#[test]
fn a_call_through_another_preloaded_library_counts_once() {
    let workshop = Workshop::linked();
    let report = workshop.trace_with("./scenes flawed", |it| workshop.slow_down(it)).report;
    let (uploads, frees) = (api(&report, "cuMemcpyHtoDAsync"), api(&report, "cuMemFree"));
    assert_eq!(json!([uploads["calls"], frees["calls"]]), json!([40, 10]));
    assert!(frees["seconds"].as_f64() >= Some(0.05), "the whole call is timed: {frees}");
}

#[test]
fn all_that_came_before_a_crash_is_reported() {
    let workshop = Workshop::linked();
    let output = workshop.command("--json -- ./scenes crash 1234").output().unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGKILL));
    let report = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(api(&report, "cuLaunchKernel")["calls"], 1234);
    assert_eq!(api(&report, "cuCtxSetCurrent")["calls"], 1);
}

#[test]
fn what_a_stalled_tracer_misses_is_counted() {
    let report = json_of(&mut Workshop::linked().command("--json -- ./scenes flood 20000"));
    let count = |name| api(&report, name)["calls"].as_u64().unwrap();
    let lost = report["lost"].as_u64().unwrap();
    assert!(lost > 0 && report["notes"].to_string().contains(&format!("{lost} events were lost")));
    // The description of a site may be among them.
    let missing = 20_200 - count("cuLaunchKernel") - count("cuStreamSynchronize");
    assert!((missing..missing + 5).contains(&lost), "{lost} lost, and {missing} missing");
}

#[test]
#[cfg_attr(target_arch = "aarch64", ignore = "an emulator does not follow an exec")]
fn ten_times_the_calls_take_no_more_memory() {
    let workshop = Workshop::linked();
    workshop.write("peak", "./scenes launches $1; grep RssAnon /proc/$PPID/status");
    let kib = |calls: u64| {
        let line =
            stdout_of(&mut workshop.command(&format!("--json --output r -- sh peak {calls}")));
        assert_eq!(api(&workshop.json("r"), "cuLaunchKernel")["calls"], calls);
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
    };
    // A full ring, and its events, take about 3 MiB.
    let (few, many) = (kib(20_000), kib(200_000));
    assert!(many < few + 4096, "{few} KiB, then {many} KiB");
}
