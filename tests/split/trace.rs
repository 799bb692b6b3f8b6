//! `doorbell trace` as a user runs it.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::mock::Mock;
use crate::{json_of, stdout_of, support};

fn shell(script: &str) -> Command {
    let mut command = support::doorbell();
    command.args(["trace", "--", "sh", "-c", script]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Starts a script that prints a line when it is ready.
fn ready(script: &str) -> Child {
    let mut child = shell(script).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

#[test]
fn threads_and_children_are_followed_and_their_loop_is_found() {
    let mock = Mock::new(None);
    let mut command = mock.doorbell();
    command.args(["trace", "--json", "--chrome"]).arg(mock.path("timeline.json"));
    let trace = json_of(command.arg("--").arg(mock.program()).arg("family"));
    assert_eq!(json!([trace["processes"], trace["threads"], trace["lost"]]), json!([2, 4, 0]));
    assert_eq!(json!([trace["driver"], trace["ioctls"]["count"]]), json!(["580.1.2", 225]));
    let found = &trace["recurring"][0];
    assert_eq!(
        json!([found["activity"], found["call"], found["times"]]),
        json!(["pinning", "cuMemHostAlloc", 223])
    );

    let timeline: Vec<Value> =
        serde_json::from_slice(&fs::read(mock.path("timeline.json")).unwrap()).unwrap();
    let (calls, timeline): (Vec<_>, Vec<_>) = timeline.iter().partition(|it| it["cat"] == "api");
    assert_eq!((calls.len(), timeline.len()), (225, 225));
    let end = |event: &Value| event["ts"].as_f64().unwrap() + event["dur"].as_f64().unwrap();
    for ioctl in &timeline {
        let holds = |call: &&&Value| {
            call["tid"] == ioctl["tid"]
                && call["ts"].as_f64() <= ioctl["ts"].as_f64()
                && end(ioctl) <= end(call) + 0.001
        };
        assert_eq!(calls.iter().find(holds).unwrap()["name"], ioctl["args"]["call"]);
    }
    assert_eq!(timeline[0]["args"]["call"], "cuInit");
    assert_eq!(timeline[1]["name"], "NV_ESC_RM_ALLOC_MEMORY NV01_MEMORY_SYSTEM_OS_DESCRIPTOR");
    assert_eq!(timeline[1]["args"]["bytes"], 1 << 20);
    assert!(timeline.iter().all(|event| event["ph"] == "X" && event["ts"].as_f64() > Some(0.0)));
}

#[test]
fn a_flood_of_events_takes_no_more_memory() {
    let mock = Mock::new(None);
    let program = mock.program();
    let peak_kib = |times: u64| {
        let script = format!("\"$0\" pin {times}; grep VmHWM /proc/$PPID/status");
        let mut command = mock.doorbell();
        command
            .args(["trace", "--json", "--chrome", "/dev/null", "--output"])
            .arg(mock.path("report"));
        let line = stdout_of(command.args(["--", "sh", "-c", &script]).arg(&program));
        let report: Value =
            serde_json::from_slice(&fs::read(mock.path("report")).unwrap()).unwrap();
        assert_eq!(report["ioctls"]["count"], times + 1);
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
    };
    let (few, many) = (peak_kib(5_000), peak_kib(25_000));
    assert!(many < few + 1024, "{few} KiB, then {many} KiB");
}

#[test]
fn failures_and_bad_pointers_pass_through_and_other_drivers_are_told_apart() {
    let mock = Mock::new(None);
    let trace =
        json_of(mock.doorbell().args(["trace", "--json", "--"]).arg(mock.program()).arg("odd"));
    let mut names: Vec<_> =
        trace["kinds"].as_array().unwrap().iter().map(|k| k["name"].as_str().unwrap()).collect();
    names.sort();
    assert_eq!(names, ["NVMAP_IOC_ALLOC", "ioctl 0x00000021", "ioctl 0xc0104702"]);
    assert_eq!(trace["ioctls"]["failed"], 3);
    assert!(trace["notes"][0].as_str().unwrap().contains("/dev/dxg, which is not decoded"));
}

#[test]
fn the_programs_streams_and_status_are_its_own() {
    let mut child = shell("cat; echo trouble >&2; exit 7").spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"in\xff").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(7), &b"in\xff"[..]));
    assert!(output.stderr.starts_with(b"trouble\n\ndoorbell trace: In a run"), "{output:?}");

    let signals = "grep -E 'SigBlk|SigIgn' /proc/self/status; ls /proc/self/fd";
    assert_eq!(stdout_of(&mut shell(signals)), stdout_of(Command::new("sh").args(["-c", signals])));
}

#[test]
fn signals_reach_the_program_and_its_death_is_ours() {
    let signal = |child: &Child, signal| kill(Pid::from_raw(child.id() as i32), signal).unwrap();
    let mut catches = ready("trap 'exit 9' USR1; echo; while :; do sleep 0.02; done");
    signal(&catches, Signal::SIGUSR1);
    assert_eq!(catches.wait().unwrap().code(), Some(9));

    let dies = ready("echo; exec sleep 60");
    signal(&dies, Signal::SIGTERM);
    let output = dies.wait_with_output().unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGTERM));
    assert!(String::from_utf8_lossy(&output.stderr).contains("doorbell trace:"));

    let folder = tempfile::tempdir().unwrap();
    let mut killed =
        shell("echo; sleep 5; echo survived").env("TMPDIR", folder.path()).spawn().unwrap();
    let mut output = killed.stdout.take().unwrap();
    output.read_exact(&mut [0]).unwrap();
    killed.kill().unwrap();
    killed.wait().unwrap();
    assert_eq!(output.read(&mut [0; 16]).unwrap(), 0);
}

#[test]
fn bad_input_runs_nothing_and_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let kept = folder.path().join("kept.json");
    fs::write(&kept, "kept").unwrap();
    let cases: [&[&str]; 4] = [
        &[],
        &["--chrome", "kept.json", "--", "./no-such-program"],
        &["--chrome", "no/such/folder", "--", "echo"],
        &["--chrome", "kept.json", "--output", "kept.json", "--", "echo"],
    ];
    for arguments in cases {
        let mut command = support::doorbell();
        let output = command.current_dir(&folder).arg("trace").args(arguments).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{arguments:?}");
    }
    assert_eq!(fs::read(kept).unwrap(), b"kept");
}

#[test]
fn any_temporary_folder_works_and_is_left_empty() {
    for name in ["plain-", "with space:and colon"] {
        let folder = tempfile::Builder::new().prefix(name).tempdir().unwrap();
        let maps = stdout_of(shell("cat /proc/self/maps").env("TMPDIR", folder.path()));
        assert!(maps.contains("libdoorbell_shim.so"));
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    }
}

#[test]
fn pinning_in_a_loop_is_pointed_out() {
    let mock = Mock::new(None);
    let mut command = mock.doorbell();
    command.args(["trace", "--"]).arg(mock.program()).args(["pin", "20000"]);
    let report = String::from_utf8(command.output().unwrap().stderr).unwrap();
    assert!(report.contains("pin-in-loop at pin at "), "{report}");
    assert!(report.contains("1 MiB of host memory was pinned 20000 times"), "{report}");
}
