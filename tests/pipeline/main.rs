//! `doorbell pipeline`, shared virtual memory and the page.

#[path = "../support/mod.rs"]
mod support;

mod bad_input;
mod browser;
mod energy;
mod modes;

mod overlap;
mod page;
mod real_gpu;
mod sample;

// It builds a library with `cc`, which a cross-build lacks.
#[cfg(target_arch = "x86_64")]
mod nvtx;

use std::process::Command;

use doorbell_run::Run;

/// Arguments that keep a run short.
const QUICK: [&str; 5] = ["pipeline", "--samples", "1", "--hold", "0"];

/// The run that a command gives under `--json`.
fn run_of(command: &mut Command) -> Run {
    let output = command.arg("--json").output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Run::parse(&output.stdout).unwrap()
}

/// The message of a command that must end with `status`.
fn failure_of(command: &mut Command, status: i32) -> String {
    let output = command.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(status), "{command:?}: {message}");
    message
}
