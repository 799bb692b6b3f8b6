//! What a student with no GPU is shown.

use serde_json::{Value, json};

use crate::seen::{calls, effects, items, pointers};
use crate::support::{self, json_of, stdout_of};

fn doorbell(line: &str) -> std::process::Command {
    let mut command = support::doorbell_without_driver();
    command.args(line.split(' '));
    command
}

/// `torch.ones(3).cuda() + 1`, recorded or live.
pub fn check_pytorch_line(seen: &Value) {
    let (copy, launch) = (calls(seen, "cuMemcpyHtoD")[0], calls(seen, "cuLaunchKernel")[0]);
    assert!(copy["site"]["line"].is_u64() && copy["site"] == launch["site"], "{}", copy["site"]);
    let data = effects(copy, "inline_data")[0];
    assert_eq!(
        json!([data["destination"]["region"], data["length"]]),
        json!(["your device buffer 1", 12])
    );
    assert_eq!(copy["counts"]["doorbells"], 1);

    let launch = &launch["launch"];
    assert!(
        launch["kernel"].as_str().unwrap().contains("CUDAFunctorOnSelf_add<float>"),
        "{launch}"
    );
    assert_eq!(launch["arguments"][0]["bytes"], "03000000");
    assert_eq!(pointers(launch), [("your device buffer 1", 512), ("your device buffer 1", 0)]);
}

#[test]
fn the_recorded_line_of_pytorch_is_a_copy_and_a_kernel() {
    let seen = json_of(&mut doorbell("explain --recorded=pytorch --json"));
    assert_eq!(seen["recorded"], true);
    check_pytorch_line(&seen);
}

#[test]
fn every_recording_is_marked_as_one() {
    let cases = [
        ("inspect --recorded", "Memory window"),
        ("trace --recorded", "pageable-copy at train.py"),
        ("explain --recorded=pytorch", "cuLaunchKernel"),
        ("explain --recorded launch", "7 × 5 × 3 blocks"),
        ("pipeline --recorded", "managed/faults"),
        ("pipeline --recorded --workload transpose", "== frames"),
        ("pipeline --recorded=cupy", "default-stream"),
    ];
    for (line, part) in cases {
        let text = stdout_of(&mut doorbell(line));
        assert!(text.starts_with("RECORD") && text.contains(part), "{line}: {text}");
    }
    assert_eq!(json_of(&mut doorbell("inspect --recorded --json"))["recorded"], true);
    let run = json_of(&mut doorbell("pipeline --recorded --json"));
    let mut ids = items(&run["measurements"]).iter().map(|it| it["id"].as_str().unwrap());
    assert!(run["recording"] == true && ids.all(|id| id.starts_with("pipeline/")));
}

#[test]
fn a_recording_takes_no_option_that_it_would_ignore() {
    let cases = [
        "pipeline --recorded --size 1M",
        "pipeline --recorded --samples 3",
        "pipeline --recorded=cupy --workload transpose",
        "inspect --recorded --from -",
        "trace --recorded -- true",
        "--json trace --recorded",
    ];
    for case in cases {
        let output = doorbell(case).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{case}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")] // A scene starts this program again, which an emulator does not follow.
fn every_command_in_the_guide_shows_a_recording_or_names_one() {
    let quoted = include_str!("../../docs/guide.md")
        .split('`')
        .filter_map(|it| it.strip_prefix("doorbell "));
    let mut lines = Vec::from_iter(quoted.filter(|line| !line.contains(" -- ")));
    lines.sort_unstable();
    lines.dedup();
    assert!(lines.len() > 10);
    // `inspect` needs no driver, so what it says depends on this machine's bus.
    for line in lines.into_iter().filter(|&line| line != "inspect") {
        let output = doorbell(line).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        let points = said.contains("--recorded`") || said.contains("--bundled`");
        assert!(output.stdout.starts_with(b"RECORD") || points, "{line}: {said}");
    }
}
