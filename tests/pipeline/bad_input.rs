//! Wrong arguments, a user's kernel, and Ctrl-C.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use doorbell_run::Run;

use crate::support::{Fake, doorbell_on, doorbell_without_driver, gpu, profile};
use crate::{QUICK, failure_of, run_of};

#[test]
fn wrong_arguments_are_refused_before_the_driver_is_loaded() {
    for (args, expected) in [
        ("--chunks 0", "at least 1"),
        ("--chunks 4,0", "at least 1"),
        ("--size 16 --chunks 5", "5 chunks are more than the 4 elements"),
        ("--chunks 5000", "4096 at most"),
        ("--size 0", "whole 4-byte elements"),
        ("--size 1001", "whole 4-byte elements"),
        ("--streams 0", "--streams"),
        ("--hold nan", "from 0 to 600"),
        ("--mode fast", "possible values"),
        ("--side 64", "goes with --workload transpose"),
        ("--workload transpose --chunks 2", "takes --side"),
        ("--workload transpose --side 0", "--side"),
        ("--kernel /nonexistent.cu", "cannot use /nonexistent.cu"),
        ("--kernel kernel.txt", ".cu or a .ptx"),
        ("--chrome /nonexistent/trace.json", "cannot write"),
        ("--chrome same.json --save same.json", "already reads or writes"),
        ("--kernel mine.cu --chrome mine.cu", "already reads or writes"),
    ] {
        let message =
            failure_of(doorbell_without_driver().arg("pipeline").args(args.split(' ')), 2);
        assert!(message.contains(expected), "{args}: {message}");
    }
    failure_of(doorbell_without_driver().arg("pipeline"), 3);
}

#[test]
fn more_than_is_free_is_refused_before_anything_is_allocated() {
    for profile in [profile::DISCRETE, profile::ORIN] {
        for args in ["--size 16000000G", "--size 900G", "--workload transpose --side 1000000"] {
            let fake = Fake::new(profile);
            let mut command = fake.doorbell();
            command.env("FAKE_CUDA_FAIL", "Alloc 0 99 999").arg("pipeline").args(args.split(' '));
            let message = failure_of(&mut command, 2);
            assert!(message.contains("is free; each can be"), "{args}: {message}");
        }
    }
}

#[test]
fn memory_that_cannot_be_pinned_is_a_clear_error() {
    let fake = Fake::new(profile::WSL2);
    let mut command = fake.doorbell();
    command.env("FAKE_CUDA_FAIL", "cuMemHostAlloc 0 99 2").args(QUICK).args(["--size", "1M"]);
    assert!(failure_of(&mut command, 2).contains("CUDA_ERROR_OUT_OF_MEMORY"));
}

#[test]
fn a_users_ptx_runs_if_it_has_the_signature() {
    let (gpu, folder) = (gpu(), tempfile::tempdir().unwrap());
    let (file, ptx) = (folder.path().join("mine.ptx"), crate::support::ptx::PIPELINE);
    let command = |text: &str| {
        fs::write(&file, text).unwrap();
        let mut command = doorbell_on(&gpu);
        command.args(QUICK).args(["--size", "4K", "--kernel"]).arg(&file);
        command
    };
    let results = run_of(&mut command(ptx)).results;
    assert!(
        results.pipeline.pipeline.as_ref().unwrap().kernel.as_ref().unwrap().ends_with("mine.ptx")
    );
    assert!(results.with_id("pipeline/managed/faults").next().is_some());
    for wrong in [
        ptx.replace("process", "other"),
        ptx.replace(".param .u32 process_param_3", ".param .u64 process_param_3"),
        ptx.replace(".u32 process_param_3", ".u32 process_param_3, .param .u64 more"),
        String::new(),
    ] {
        assert!(failure_of(&mut command(&wrong), 2).contains("void process(const float *in"));
    }
    assert!(failure_of(&mut command(&ptx.replace(".version", ".vers")), 2).contains("cannot use"));
}

/// Interrupts `doorbell pipeline` once `ready` says so, and gives the saved run.
fn interrupt(args: &str, ready: impl Fn(u32) -> bool) -> Run {
    let (gpu, folder) = (gpu(), tempfile::tempdir().unwrap());
    let saved = folder.path().join("run.json");
    let mut command = doorbell_on(&gpu);
    command.arg("pipeline").args(args.split(' ')).arg("--save").arg(&saved);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while !(catches_ctrl_c(child.id()) && ready(child.id())) {
        assert_eq!(child.try_wait().unwrap(), None, "it ended by itself");
        std::thread::sleep(Duration::from_millis(10));
    }
    // SAFETY: it only sends a signal, to a child that has not been waited for.
    unsafe { libc::kill(child.id() as i32, libc::SIGINT) };
    let start = Instant::now();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    // One second, and some for a machine that is busy with other tests.
    assert!(start.elapsed() < Duration::from_secs(3), "{:?}", start.elapsed());
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    Run::parse(&fs::read(saved).unwrap()).unwrap()
}

/// The program does so only once the GPU is open, which can take any amount of CPU time.
fn catches_ctrl_c(pid: u32) -> bool {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
    u64::from_str_radix(caught.trim(), 16).unwrap() & 1 << (libc::SIGINT - 1) != 0
}

/// Whether a process has used so many hundredths of a second of CPU time.
fn has_worked(pid: u32, ticks: u64) -> bool {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    fields.skip(11).take(2).map(|field| field.parse::<u64>().unwrap()).sum::<u64>() >= ticks
}

#[test]
fn ctrl_c_keeps_the_frames_that_were_finished() {
    let args = "--workload transpose --side 32 --samples 1000000";
    let run = interrupt(args, |pid| has_worked(pid, 150));
    assert_eq!(run.incomplete.as_deref(), Some("interrupted"));
    assert!(run.results.pipeline.frames[0].frames > 0);
}

#[test]
fn ctrl_c_ends_a_step_that_does_not_look_for_it() {
    // Making this input takes a debug build several seconds.
    let run = interrupt("--size 192M --samples 1000000", |pid| has_worked(pid, 80));
    assert_eq!(run.incomplete.as_deref(), Some("interrupted"));
}
