//! `doorbell bench read`.

use assert_cmd::assert::OutputAssertExt;
use doorbell::sys::CUDA_ERROR_NOT_SUPPORTED;
use serde_json::Value;

use crate::support::{Fake, doorbell_on, gpu, json_of, profile};

const SMALL: [&str; 6] = ["bench", "--json", "--max-size", "4M", "--samples", "1"];

fn rows<'a>(run: &'a Value, part: &str, id: &str) -> Vec<&'a Value> {
    run[part].as_array().unwrap().iter().filter(|row| row["id"] == id).collect()
}

#[test]
fn each_kind_is_read_first_and_again_by_size_and_drawn() {
    let (gpu, folder) = (gpu(), tempfile::tempdir().unwrap());
    let run = json_of(
        doorbell_on(&gpu).args(SMALL).args(["read", "--html", "a.html"]).current_dir(&folder),
    );
    for kind in ["pageable", "pinned", "write-combined", "managed"] {
        for id in ["first", "again"].map(|read| format!("read/{read}/{kind}")) {
            let sweep = rows(&run, "measurements", &id);
            assert!(sweep.iter().all(|row| row["median"].as_f64() > Some(0.0)), "{id}");
            assert_eq!(sweep[0]["size"], 16 << 10, "{id}");
            let is_whole = sweep.last().unwrap()["size"] == 4 << 20;
            assert_eq!(rows(&run, "skipped", &id).is_empty(), is_whole, "{id}");
        }
    }
    let page = std::fs::read_to_string(folder.path().join("a.html")).unwrap();
    assert!(page.contains("The first read") && page.contains("Reading again"));
}

#[test]
fn what_a_machine_lacks_is_skipped_with_the_reason() {
    let nano = Fake::new(profile::NANO);
    let run = json_of(nano.doorbell().args(SMALL).args(["read/first/m", "read/first/pre"]));
    assert!(!rows(&run, "measurements", "read/first/managed").is_empty());
    let reason = rows(&run, "skipped", "read/first/prefetched")[0]["reason"].to_string();
    assert!(reason.contains("prefetching managed memory"), "{reason}");

    let fail = format!("cuMemAllocManaged 0 99 {CUDA_ERROR_NOT_SUPPORTED}");
    let ids = ["read/again/managed", "read/again/pinned"];
    let run = json_of(nano.doorbell().args(SMALL).args(ids).env("FAKE_CUDA_FAIL", fail));
    assert!(rows(&run, "skipped", ids[0])[0]["reason"].to_string().contains("NOT_SUPPORTED"));
    assert!(!rows(&run, "measurements", ids[1]).is_empty());
}

/// A call that fails with code 0 reports success and does nothing.
#[test]
fn stale_bytes_are_caught() {
    let fake = Fake::new(profile::DISCRETE);
    for id in ["first/pageable", "first/pinned", "again/write-combined", "first/prefetched"] {
        let mut command = fake.doorbell();
        command.args(SMALL).arg(format!("read/{id}")).env("FAKE_CUDA_FAIL", "cuLaunchKernel 1 1 0");
        let error = command.assert().code(1).get_output().stderr.clone();
        let expected = format!("read/{id} at 16 KiB: the bytes that the CPU read are not");
        assert!(String::from_utf8(error).unwrap().contains(&expected), "{id}");
    }
}
