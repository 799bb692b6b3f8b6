//! The options, the summary, the installed library, and `trace` beside it.

use std::fs::File;
use std::os::unix::process::ExitStatusExt;

use serde_json::json;

use crate::support::profile::DISCRETE;
use crate::support::{json_of, stdout_of};
use crate::workshop::{Workshop, lenient};

const ALL_HELPS: &str = "./scenes all_helps";

fn workshop() -> Workshop {
    Workshop::for_fake(DISCRETE, "scenes")
}

#[test]
fn each_help_has_a_switch() {
    let workshop = Workshop::for_any_gpu("scenes");
    for (switch, expected) in [
        ("", [4, 4, 1, 0]),
        ("--memcpy", [4, 4, 1, 1]),
        ("--memcpy --no-copies", [0, 0, 1, 1]),
        ("--memcpy --no-pinning", [4, 4, 0, 1]),
    ] {
        let helped = workshop.helped(&format!("--threshold 0 {switch}"), ALL_HELPS);
        assert_eq!(helped.all_taken(), expected, "{switch}");
    }
    assert_eq!(workshop.helped("--memcpy --threshold 17M", ALL_HELPS).all_taken(), [0; 4]);
}

#[test]
fn the_summary_goes_to_standard_error_unless_it_is_asked_not_to() {
    let workshop = workshop();
    let errors_of = |program: &str, options: &str| {
        let mut command = workshop.doorbell(&format!("run {options} -- {program}"));
        let output = lenient(&mut command).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(0), 0));
        String::from_utf8(output.stderr).unwrap()
    };
    let errors = |options| errors_of(ALL_HELPS, options);
    let text = errors("--threshold 0");
    let hints = |options| errors_of("./scenes own_staging", options).contains("try --memcpy");
    assert!(hints("") && !hints("--memcpy") && !text.contains("--memcpy"));
    assert!(errors("--verify --no-copies").contains("verified nothing"));
    assert!(text.contains("took over 4 uploads: 64 MiB in "), "{text}");
    assert!(text.contains("passed on 1 call, 2 MiB in all: the memory was pinned"), "{text}");
    assert!(errors("--threshold 1G").contains("nothing was taken over"));
    assert!(!errors("--quiet").contains("doorbell run"));
}

#[test]
fn streams_signals_and_status_are_the_programs_own() {
    let workshop = workshop();
    workshop.write("input", "in");
    let shell = |script| {
        let mut command = workshop.doorbell("run --quiet -- sh -c");
        command.arg(script).stdin(File::open(workshop.path("input")).unwrap()).output().unwrap()
    };
    let output = shell("cat; echo trouble >&2; exit 7");
    assert_eq!(output.status.code(), Some(7));
    // Under an emulator the host's loader speaks first.
    assert!(output.stdout == b"in" && output.stderr.ends_with(b"trouble\n"), "{output:?}");
    assert_eq!(shell("(kill -TERM $PPID); exec sleep 60").status.signal(), Some(libc::SIGTERM));
}

#[test]
fn bad_options_are_refused_before_the_program_starts() {
    let workshop = workshop();
    for (arguments, says) in [
        ("--threads 0 -- echo ran", "--threads"),
        ("--pinned 4K -- echo ran", "needs 1 MiB at least"),
        ("--threshold lots -- echo ran", "--threshold"),
        ("--install here -- echo ran", "cannot be used with"),
        ("--install a$b", "LD_PRELOAD cannot be"),
        ("-- no-such-program", "cannot run \"no-such-program\""),
    ] {
        let output = workshop.doorbell(&format!("run {arguments}")).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{arguments}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(says), "{output:?}");
    }
}

#[test]
fn verify_fails_on_wrong_bytes() {
    let workshop = workshop();
    let mut command = workshop.command("--threshold 0 --verify", "./scenes one_way");
    let verified = |wrong| json!({"calls": 1, "bytes": 16 << 20, "wrong": wrong});
    assert_eq!(workshop.finish(&mut command).summary["verified"], verified(0));
    // Code 0 is success, for a call that does nothing.
    let output = command.env("FAKE_CUDA_FAIL", "cuMemcpyHtoDAsync 1 1 0").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("found wrong bytes in 1 copy"));
    assert_eq!(workshop.json("summary.json")["verified"], verified(1));
}

#[test]
fn the_installed_library_helps_with_no_doorbell_around_it() {
    let workshop = workshop();
    let install = "run --threads 2 --install kept/here";
    let lines = stdout_of(&mut workshop.doorbell(install));
    let environment = Vec::from_iter(lines.lines().map(|line| line.split_once('=').unwrap()));
    let again = json_of(&mut workshop.doorbell(&format!("--json {install}")));
    assert!(environment.iter().all(|(name, value)| again[name] == *value), "{again}");

    let mut program = workshop.program("./scenes threads");
    let output = lenient(&mut program).envs(environment).output().unwrap();
    let added = doorbell_host::usable_cpus().min(2) - 1;
    assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("0 {added}\n"));
}

#[test]
fn trace_sees_the_programs_own_calls_inside_and_outside_run() {
    let workshop = workshop();
    let (run, trace) = (
        "run --json --output summary.json --threshold 0 --memcpy",
        "trace --json --output trace.json",
    );
    for (outer, inner) in [(run, trace), (trace, run)] {
        let (mut command, inner) = (
            workshop.doorbell(&format!("{outer} --")),
            workshop.doorbell(&format!("{inner} -- {ALL_HELPS}")),
        );
        command.arg(inner.get_program()).args(inner.get_args());
        assert_eq!(workshop.finish(lenient(&mut command)).all_taken(), [4, 4, 1, 1]);
        let report = workshop.json("trace.json");
        let rows = report["api"].as_array().unwrap().iter();
        let copies = rows.filter(|row| row["name"].as_str().unwrap().starts_with("cuMemcpy"));
        let mut calls = Vec::from_iter(copies.map(|row| row["calls"].as_u64()));
        calls.sort();
        assert_eq!(calls, [Some(4), Some(5)], "{report}");
        assert_eq!(report.get("run_saving_seconds"), Some(&json!(null)));
    }
}
