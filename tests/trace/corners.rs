//! A program that does something unusual still runs as it would, and is still seen.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;

use nix::sys::resource::{Resource, setrlimit};
use serde_json::{Value, json};

use crate::support::json_of;
use crate::workshop::{Workshop, api};

/// `doorbell trace` of a scene of corners.c, with odd.c and slow.c preloaded.
fn corner(workshop: &Workshop, scene: &str) -> Command {
    workshop.cc("corners.c -g -o corners -ldl -DLINKED -L. -l:libcuda.so.1");
    workshop.cc("odd.c slow.c -shared -fPIC -ldl -o odd.so");
    let mut command = workshop.command(&format!("--json -- ./corners {scene}"));
    command.env("LD_PRELOAD", workshop.path("odd.so"));
    command
}

fn report_of(scene: &str) -> Value {
    json_of(&mut corner(&Workshop::new(), scene))
}

fn has_note(report: &Value, text: &str) -> bool {
    report["notes"].to_string().contains(text)
}

#[test]
fn a_capture_hides_no_flaw_of_another_stream_or_after_it_fails() {
    for scene in ["beside_capture", "failed_capture"] {
        let first = &report_of(scene)["findings"][0];
        assert_eq!(json!([first["id"], first["calls"]]), json!(["pageable-copy", 10]), "{scene}");
    }
}

#[test]
fn a_call_that_never_returns_is_counted_and_named() {
    let output = corner(&Workshop::new(), "hang").output().unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGALRM));
    let report = serde_json::from_slice(&output.stdout).unwrap();
    let wait = api(&report, "cuCtxSynchronize");
    assert!(wait["calls"] == 1 && wait["seconds"].as_f64() > Some(0.0), "{wait}");
    assert!(has_note(&report, "1 call of cuCtxSynchronize had not returned"), "{report}");
}

#[test]
fn calls_are_seen_after_a_jump_out_of_one() {
    let report = report_of("jump");
    assert_eq!(api(&report, "cuLaunchKernel")["calls"], 10);
    assert!(has_note(&report, "jumped out of 1 call of cuCtxSynchronize"), "{report}");
}

#[test]
fn a_hook_reads_nothing_past_the_end_of_a_fibers_stack() {
    assert_eq!(api(&report_of("fiber"), "cuStreamSynchronize")["calls"], 1);
}

#[test]
fn a_call_leaves_the_loaders_error_alone() {
    assert_eq!(api(&report_of("pending_error"), "cuLaunchKernel")["calls"], 1);
}

#[test]
fn a_process_maps_only_the_rings_that_it_uses() {
    assert_eq!(api(&report_of("mapped"), "cuInit")["calls"], 1);
}

#[test]
fn an_initialiser_may_wait_for_a_thread_that_calls_the_driver() {
    let workshop = Workshop::new();
    workshop.cc("tiny.c -shared -fPIC -o libcuda.so.1");
    workshop.cc("eager.c -shared -fPIC -pthread -o eager.so -L. -l:libcuda.so.1");
    workshop.cc("reload.c -o reload -ldl");
    assert_eq!(api(&workshop.trace("./reload ./eager.so").report, "cuInit")["calls"], 2);
}

#[test]
fn the_driver_may_be_unloaded_and_come_back_elsewhere() {
    let workshop = Workshop::new();
    workshop.cc("tiny.c -shared -fPIC -o libcuda.so.1");
    workshop.cc("reload.c -o reload -ldl");
    let report = workshop.trace("./reload ./libcuda.so.1 copy").report;
    assert_eq!(api(&report, "cuMemcpyHtoD")["calls"], 2);
}

#[test]
fn a_limit_on_the_size_of_files_only_means_fewer_rings() {
    let workshop = Workshop::linked();
    let mut command = workshop.command("--json -- ./scenes launches 7");
    // SAFETY: this is one system call.
    unsafe { command.pre_exec(|| Ok(setrlimit(Resource::RLIMIT_FSIZE, 16 << 20, 16 << 20)?)) };
    assert_eq!(api(&json_of(&mut command), "cuLaunchKernel")["calls"], 7);
}

#[test]
fn an_empty_window_is_not_blamed_on_the_program() {
    let report = json_of(&mut Workshop::new().command("--json --duration 0.01 -- sleep 1"));
    assert!(has_note(&report, "inside the window") && !has_note(&report, "setuid"), "{report}");
}
