//! `doorbell explain` as a user runs it: with no driver, on the fake one, and on the mock's rings.

use serde_json::{Value, json};

use crate::mock::Mock;
use crate::seen::{effects, steps};
use crate::support::{self, Fake, profile};
use crate::{json_of, stdout_of};

#[test]
fn with_no_gpu_the_recording_is_shown_and_marked() {
    for scene in [None, Some("copy-pinned")] {
        let output =
            support::doorbell_without_driver().arg("explain").args(scene).output().unwrap();
        assert!(output.status.success() && output.stdout.starts_with(b"RECORDED"), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("/nonexistent/libcuda.so.1"));

        let mut json = support::doorbell_without_driver();
        let output = json.args(["explain", "--json"]).args(scene).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(3), 0));
    }
    let table = stdout_of(support::doorbell_without_driver().arg("explain"));
    let mut apart = support::scenes();
    apart.retain(|scene| !table.contains(&format!(" {scene} ")));
    assert_eq!(apart, ["hello", "bar", "fault"]);
}

#[test]
fn bad_arguments_are_refused() {
    let fake = Fake::new(profile::DISCRETE);
    for arguments in [&["nonsense"][..], &["--assume-branch", "1"], &["launch", "--device", "9"]] {
        let output = fake.doorbell().arg("explain").args(arguments).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{arguments:?}");
    }
}

#[test]
fn a_device_that_fails_is_not_blamed_on_the_arguments() {
    let fake = Fake::new(profile::DISCRETE);
    // The first call with this in its name is cuDeviceGetCount, and the second is cuDeviceGet.
    for skip in 0..2 {
        let mut explain = fake.doorbell();
        explain.env("FAKE_CUDA_FAIL", format!("cuDeviceGet {skip} 1 999"));
        let output = explain.args(["explain", "launch", "--json"]).output().unwrap();
        assert_eq!(output.status.code(), Some(3), "{output:?}");
    }
}

#[test]
fn a_driver_that_cannot_be_seen_into_gives_no_zeros() {
    let fake = Fake::new(profile::DISCRETE);
    let table = json_of(fake.doorbell().args(["explain", "--json"]));
    assert_eq!(
        (&table["recorded"], table["scenes"].as_array().unwrap().len()),
        (&json!(false), 18)
    );
    for row in table["scenes"].as_array().unwrap() {
        assert!(row["counts"]["seconds"].is_f64(), "{row}");
        assert!(
            ["ioctls", "doorbells", "command_words"].iter().all(|c| row["counts"][c].is_null())
        );
    }
    assert!(stdout_of(fake.doorbell().args(["explain", "bar"])).contains("not visible"));
    assert!(stdout_of(fake.doorbell().args(["explain", "fault"])).contains("went on working"));
}

#[test]
fn a_scene_that_the_gpu_lacks_says_so() {
    let output = Fake::new(profile::WSL2).doorbell().args(["explain", "vmm"]).output().unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(3), 0), "{output:?}");
}

fn copy_on_mock(settings: &[(&str, &str)], arguments: &[&str]) -> (Value, Vec<u8>) {
    let fake = Fake::new(profile::DISCRETE);
    let mock = Mock::new(Some(fake.path()));
    let seen = json_of(
        mock.doorbell()
            .envs(settings.iter().copied())
            .args(["explain", "copy-pinned", "--json"])
            .args(arguments),
    );
    (seen, std::fs::read(mock.path("dev/nvidia0")).unwrap())
}

fn counts(seen: &Value) -> [Option<u64>; 3] {
    ["ioctls", "doorbells", "command_words"].map(|count| seen["counts"][count].as_u64())
}

#[test]
fn the_ring_is_read_and_the_doorbell_is_stepped_through() {
    let (seen, registers) = copy_on_mock(&[], &[]);
    assert_eq!(counts(&seen), [Some(0), Some(1), Some(8)]);
    let steps = &seen["calls"][0]["steps"];
    let copy = &steps[0]["commands"]["methods"][5]["effects"][0];
    assert_eq!(copy["source"]["address"], seen["buffers"][0]["start"]);
    assert_eq!(copy["destination"]["region"], "your device buffer");
    assert_eq!((&steps[1]["token"], &steps[1]["channel"]), (&json!(0x30007), &json!(0)));
    assert_eq!((&steps[2]["offset"], &steps[2]["name"]), (&json!(0x94), &json!("ERR_CONT")));

    let mut expected = vec![0; 64 << 10];
    expected[0x90..0x98].copy_from_slice(&[7, 0, 3, 0, 8, 0, 3, 0]);
    assert!(registers[..64 << 10] == expected, "the page holds the driver's stores and no other");
}

#[test]
fn a_store_from_another_thread_survives_the_end_of_a_guard() {
    let (mock, mut preloading) = (Mock::new(None), support::doorbell());
    let status =
        preloading.args(["trace", "--"]).arg(mock.program()).arg("guard").status().unwrap();
    assert!(status.success(), "{status}");
}

#[test]
fn an_unreadable_ring_or_an_unsteppable_doorbell_is_not_visible() {
    let broken = |part| counts(&copy_on_mock(&[("MOCK_BROKEN", part)], &[]).0);
    assert_eq!(broken("ring"), [Some(0), Some(1), None]);
    assert_eq!(broken("signals"), [Some(0), None, Some(8)]);
}

#[test]
fn a_ring_with_no_userd_behind_it_is_compared_with_a_copy() {
    let (seen, _) = copy_on_mock(&[("MOCK_BROKEN", "userd")], &[]);
    assert_eq!((counts(&seen), &seen["channels"][0]["userd"]), ([0, 1, 8].map(Some), &Value::Null));
}

#[test]
fn an_unknown_branch_that_is_not_newer_is_not_read_unless_the_user_asks() {
    let old = [("MOCK_VERSION", "470.1")];
    let (seen, _) = copy_on_mock(&old, &[]);
    assert_eq!(counts(&seen), [Some(0), Some(1), None]);
    assert!(seen["notes"][0].as_str().unwrap().contains("driver 470.1"));
    assert_eq!(counts(&copy_on_mock(&old, &["--assume-branch", "595"]).0)[2], Some(8));
}

#[test]
fn branch_610_is_known_and_a_newer_one_is_assumed_to_be_like_it() {
    for (version, assumed) in [("610.57.04", None), ("999.1", Some(610))] {
        let (seen, _) = copy_on_mock(&[("MOCK_VERSION", version)], &[]);
        assert_eq!(
            (counts(&seen), seen["assumed_branch"].as_u64()),
            ([0, 1, 8].map(Some), assumed)
        );
        assert!(seen["channels"][0]["userd"].is_u64());
        assert_eq!(seen["notes"].to_string().contains("Assumed: driver 999.1"), assumed.is_some());
    }
}

#[test]
fn a_newer_branch_whose_layouts_do_not_hold_is_shown_raw() {
    let signs = [("size", "another size"), ("ring", "no ring"), ("commands", "no commands")];
    for (part, sign) in signs {
        let (seen, _) = copy_on_mock(&[("MOCK_VERSION", "999.1"), ("MOCK_BROKEN", part)], &[]);
        assert_eq!((counts(&seen)[2], &seen["assumed_branch"]), (None, &Value::Null), "{part}");
        assert!(seen["notes"][0].as_str().unwrap().contains(sign), "{}", seen["notes"]);
        assert!(steps(&seen, "entry").is_empty());
    }
}

#[test]
fn an_orins_ring_is_found_among_the_dma_bufs() {
    let (seen, _) = copy_on_mock(&[("MOCK_NVGPU", "1")], &[]);
    assert_eq!(counts(&seen), [Some(0), None, Some(8)]);
    let channel = &seen["channels"][0];
    assert_eq!(json!([channel["class"], channel["token"]]), json!([0xc76f, 0x30007]));
    assert_eq!(effects(&seen, "copy")[0]["destination"]["region"], "your device buffer");
}
