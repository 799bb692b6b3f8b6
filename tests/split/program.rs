//! `doorbell explain -- COMMAND`, on the mock's ring.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::mock::Mock;
use crate::seen::{calls, effects, items, pointers};
use crate::{json_of, support};

fn explain(mock: &Mock, options: &[&str], program: &str) -> Command {
    let mut command = mock.doorbell();
    command.arg("explain").args(options).arg("--").arg(mock.explained()).args(program.split(' '));
    command
}

fn seen(options: &[&str], program: &str) -> Value {
    json_of(&mut explain(&Mock::new(None), &[&["--json"], options].concat(), program))
}

/// What the commands of each copy's call say that it copies.
fn copied(seen: &Value) -> Vec<Vec<u64>> {
    let lengths =
        |call| effects(call, "copy").iter().map(|it| it["length"].as_u64().unwrap()).collect();
    calls(seen, "cuMemcpy").into_iter().map(lengths).collect()
}

fn line(mark: &str) -> usize {
    let mut lines = include_str!("mock/explained.c").lines();
    lines.position(|line| line.ends_with(&format!("// {mark}"))).unwrap() + 1
}

#[test]
fn each_call_has_its_line_its_commands_and_the_programs_own_buffers() {
    let seen = seen(&[], "basic");
    let names = Vec::from_iter(items(&seen["calls"]).iter().map(|call| &call["name"]));
    let copy = "cuMemcpyHtoDAsync";
    assert_eq!(
        json!(names),
        json!(["cuMemAlloc", copy, "cuLaunchKernel", "cuMemFree", "cuMemAlloc", copy])
    );
    assert_eq!(seen["other_ioctls"][0], json!({ "call": "cuDevicePrimaryCtxRetain", "ioctls": 4 }));

    let (copy, launch, last) = (&seen["calls"][1], &seen["calls"][2], &seen["calls"][5]);
    assert_eq!(
        json!([copy["site"]["line"], launch["site"]["line"]]),
        json!([line("copy"), line("launch")])
    );
    assert_eq!(
        json!([copy["counts"]["doorbells"], copy["counts"]["command_words"]]),
        json!([1, 8])
    );
    let to = &effects(copy, "copy")[0]["destination"];
    assert_eq!(json!([to["region"], to["offset"]]), json!(["your device buffer 1", 32]));
    assert_eq!(copy["buffers"][0]["site"]["line"], line("first"));
    // It has the first one's address.
    assert_eq!(effects(last, "copy")[0]["destination"]["region"], "your device buffer 2");
    assert_eq!(last["buffers"][0]["site"]["line"], line("second"));

    let launch = &launch["launch"];
    assert_eq!(json!([launch["grid"], launch["block"]]), json!([[7, 5, 3], [11, 3, 2]]));
    assert_eq!(
        json!([launch["shared_bytes"], launch["arguments"][1]["bytes"]]),
        json!([512, "07000000"])
    );
    assert_eq!(pointers(launch), [("your device buffer 1", 64)]);
}

#[test]
fn the_text_goes_to_standard_error_and_the_status_is_the_programs() {
    let output = explain(&Mock::new(None), &[], "basic 7").output().unwrap();
    let text = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(7), 0), "{text}");
    for part in
        ["7 × 5 × 3 blocks", "argument 0     your device buffer 1 + 0x40", "in basic", "Folded:"]
    {
        assert!(text.contains(part), "{part}: {text}");
    }
    assert!(!text.contains('\x1b'));
}

#[test]
fn the_output_is_bounded_and_calls_are_picked_by_name_and_count() {
    let first = seen(&[], "many");
    assert_eq!(copied(&first), Vec::from_iter((1..20).map(|length| vec![length])));
    assert!(first["notes"].to_string().contains("stopped after 20 calls"));
    // By then the driver has gone twice round its ring.
    let late = seen(&["--calls", "cudaMemcpy", "--skip", "2500", "--count", "2"], "many");
    assert_eq!((items(&late["calls"]).len(), copied(&late)), (2, vec![vec![2501], vec![2502]]));

    let start_up = seen(&["--calls", "cuInit,PrimaryCtxRetain"], "basic");
    let ioctls = items(&start_up["calls"]).iter().map(|call| &call["counts"]["ioctls"]);
    assert_eq!(json!(Vec::from_iter(ioctls)), json!([1, 4]));
    assert_eq!(items(&seen(&["--all"], "basic")["calls"]).len(), 8);
    let none = seen(&["--skip", "99"], "basic");
    assert!(none["notes"].to_string().contains("made 6 calls"), "{none}");
}

#[test]
fn calls_are_picked_by_nvtx_range() {
    assert_eq!(copied(&seen(&["--nvtx", "Schritt ü"], "ranges")), [[3], [4], [5], [7]]);
    let none = seen(&["--nvtx", "Schri"], "ranges");
    assert!(
        items(&none["calls"]).is_empty() && none["notes"].to_string().contains("no NVTX range")
    );
}

#[test]
fn each_threads_call_has_its_own_entry() {
    let seen = seen(&["--calls", "Memcpy", "--count", "200"], "threads");
    let all = calls(&seen, "cuMemcpy");
    assert_eq!(BTreeSet::from_iter(all.iter().map(|call| call["thread"].as_u64())).len(), 4);
    // A starved machine may make a thread give up waiting, and then the call must say so.
    let alone =
        Vec::from_iter(all.iter().zip(copied(&seen)).filter(|(it, _)| it["notes"] == json!([])));
    assert!(all.len() == 200 && !alone.is_empty());
    for (call, lengths) in alone {
        assert_eq!(json!([lengths, call["counts"]["doorbells"]]), json!([[call["bytes"]], 1]));
    }
}

#[test]
fn where_a_doorbell_cannot_be_counted_safely_the_rings_are_compared() {
    // The other thread's call is picked too in the first run, and only the copies in the second.
    for options in [&[][..], &["--calls", "Memcpy"]] {
        let seen = seen(options, "waits");
        assert_eq!(copied(&seen), [[5], [5], [5], [5], [6]]);
        let (other, blocked) = ("another thread was in the driver", "this thread blocks");
        for (call, why) in calls(&seen, "cuMemcpy").into_iter().zip([other, other, other, blocked])
        {
            assert!(call["counts"]["doorbells"].is_null(), "{call}");
            assert!(call["notes"][0].as_str().unwrap().contains(why), "{call}");
        }
        assert_eq!(calls(&seen, "cuMemcpy")[4]["counts"]["doorbells"], 1);
    }
}

#[test]
fn a_call_that_is_not_picked_ends_the_guard_before_it_rings() {
    let seen = seen(&["--calls", "LaunchHostFunc"], "waits");
    assert!(copied(&seen).is_empty() && effects(&seen, "copy").is_empty());
    assert!(seen["calls"][1]["notes"].to_string().contains("still running"), "{seen}");
}

#[test]
fn the_programs_own_handlers_get_its_own_signals() {
    let seen = seen(&["--calls", "Memcpy,LaunchHostFunc"], "handlers");
    let doorbells = items(&seen["calls"]).iter().map(|call| &call["counts"]["doorbells"]);
    assert_eq!(json!(Vec::from_iter(doorbells)), json!([1, 1, 1]));
}

#[test]
fn a_timers_handler_never_runs_inside_ours_and_strict_c_has_its_own_signal() {
    for (program, count) in [("timer", 19), ("strict", 3)] {
        let seen = seen(&[], program);
        let counted =
            calls(&seen, "cuMemcpy").into_iter().filter(|it| it["counts"]["doorbells"] == 1);
        assert_eq!(counted.count(), count, "{program}");
    }
}

#[test]
fn a_cancelled_call_gets_no_later_calls_entries() {
    let seen = seen(&["--calls", "LaunchHostFunc"], "cancels");
    assert_eq!((&seen["calls"][0]["steps"], items(&seen["calls"]).len()), (&json!([]), 1));
    assert!(!seen["calls"][0]["notes"].to_string().contains("still running"), "{seen}");
}

#[test]
fn a_guard_that_outlives_doorbell_hurts_no_thread() {
    let output = explain(&Mock::new(None), &["--calls", "LaunchHostFunc"], "daemonizes").output();
    assert_eq!(String::from_utf8(output.unwrap().stdout).unwrap(), "survived\n");
}

#[test]
fn a_crash_is_still_a_crash_and_what_came_before_is_shown() {
    let output = explain(&Mock::new(None), &["--json"], "crashes").output().unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGSEGV));
    assert_eq!(copied(&serde_json::from_slice(&output.stdout).unwrap()), [[1]]);
}

#[test]
fn a_call_that_is_jumped_out_of_does_not_keep_the_next_from_being_seen() {
    let seen = seen(&[], "jumps");
    assert_eq!(
        (copied(&seen), &seen["calls"][2]["counts"]["doorbells"]),
        (vec![vec![9]], &json!(1))
    );
    assert!(seen["calls"][1]["notes"].to_string().contains("had not returned"), "{seen}");
}

#[test]
fn an_orins_commands_are_shown_with_no_doorbells() {
    let mock = Mock::new(None);
    let seen = json_of(explain(&mock, &["--json"], "basic").env("MOCK_NVGPU", "1"));
    assert_eq!(copied(&seen), [[100], [1]]);
    assert!(seen["calls"][1]["counts"]["doorbells"].is_null());
}

#[test]
fn a_report_replaces_only_a_report() {
    let mock = Mock::new(None);
    let (file, program) = (mock.path("report"), mock.explained());
    let run = |json: &[&str]| {
        let mut command = mock.doorbell();
        command.arg("explain").args(json).arg("--output").arg(&file);
        command.arg("--").arg(&program).arg("basic").output().unwrap().status.code()
    };
    assert_eq!([run(&[]), run(&["--json"]), run(&[])], [Some(0); 3]);
    assert!(std::fs::read_to_string(&file).unwrap().starts_with("doorbell explain:"));
    std::fs::write(&file, "notes").unwrap();
    assert_eq!((run(&[]), std::fs::read(&file).unwrap()), (Some(2), b"notes".to_vec()));
}

#[test]
fn bad_arguments_start_nothing() {
    let cases = [
        "--calls Nonsense -- echo ran",
        "--calls= -- echo ran",
        "--count 0 -- echo ran",
        "--nvtx= -- echo ran",
        "launch -- echo ran",
        "--recorded -- echo ran",
        "launch --count 3",
        "launch --recorded=pytorch",
        "-- /nonexistent",
    ];
    for case in cases {
        let output = support::doorbell().arg("explain").args(case.split(' ')).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{case}");
    }
}
