//! Files that a release saved open whole in every later one.
//!
//! An archive in released/ is never changed. Its `runs/` has run files, and its `snapshots/` has
//! folders from `inspect --save`, each beside the facts that `inspect --json` gave for it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::{doorbell_without_driver, json_of, stdout_of};

const ARCHIVES: &[&[u8]] = &[include_bytes!("released/format-1.tar.gz")];

fn each_json_file(folder: &str, check: impl Fn(&Path, &Value)) {
    for archive in ARCHIVES {
        let place = tempfile::tempdir().unwrap();
        fs::write(place.path().join("archive"), archive).unwrap();
        let unpacked = Command::new("tar").args(["-xzf", "archive"]).current_dir(&place).status();
        assert!(unpacked.unwrap().success());
        let files = fs::read_dir(place.path().join(folder)).unwrap();
        let files: Vec<PathBuf> =
            files.map(|entry| entry.unwrap().path()).filter(|path| path.is_file()).collect();
        assert!(!files.is_empty());
        for file in files {
            check(&file, &serde_json::from_slice(&fs::read(&file).unwrap()).unwrap());
        }
    }
}

/// A later release may add fields, and may leave out one that says nothing.
fn assert_holds(now: &Value, then: &Value, at: &str) {
    match then {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, then)| assert_holds(&now[key], then, &format!("{at}/{key}"))),
        Value::Array(items) => {
            assert_eq!(now.as_array().map_or(0, Vec::len), items.len(), "the length of {at}");
            for (index, then) in items.iter().enumerate() {
                assert_holds(&now[index], then, &format!("{at}/{index}"));
            }
        }
        Value::Null => {}
        Value::Bool(false) if now.is_null() => {}
        Value::Number(number) => assert_eq!(now.as_f64(), number.as_f64(), "{at}"),
        _ => assert_eq!(now, then, "{at}"),
    }
}

#[test]
fn run_files_keep_every_field_and_show_in_every_view() {
    each_json_file("runs", |file, saved| {
        let report = || {
            let mut command = doorbell_without_driver();
            command.arg("report").arg(file);
            command
        };
        let read = json_of(report().arg("--json"));
        assert_holds(&read, saved, &file.display().to_string());

        let [csv, html] = ["csv", "html"].map(|view| file.with_extension(view));
        let text = stdout_of(report().arg("--csv").arg(&csv).arg("--html").arg(&html));
        let [csv, html] = [csv, html].map(|view| fs::read_to_string(view).unwrap());
        let gpu = saved["machine"]["gpu"].as_str().unwrap();
        assert!(text.contains(gpu) && html.contains(gpu), "{file:?}");
        for row in saved["measurements"].as_array().unwrap() {
            let cells = format!(",{},{},", row["id"].as_str().unwrap(), row["size"]);
            assert!(csv.contains(&cells), "{file:?} has lost {cells}");
        }
    });
}

#[test]
fn snapshots_keep_every_fact() {
    each_json_file("snapshots", |file, facts| {
        let mut inspect = doorbell_without_driver();
        inspect.args(["inspect", "--json", "--from"]).arg(file.with_extension(""));
        let read = json_of(&mut inspect);
        assert_holds(&read, facts, &file.display().to_string());
    });
}

/// 0.1.0's own `report --save` wrote some fields twice.
#[test]
fn a_run_that_is_read_and_saved_again_opens_with_each_field_once() {
    each_json_file("runs", |file, saved| {
        let (original, twice) = (fs::read_to_string(file).unwrap(), file.with_extension("twice"));
        let again = format!(r#"{{"measurements":{},"#, saved["measurements"]);
        fs::write(&twice, original.replacen('{', &again, 1)).unwrap();
        let rewritten = |file: &std::path::Path| {
            stdout_of(doorbell_without_driver().args(["report", "--json"]).arg(file))
        };
        let once = rewritten(file);
        assert_eq!(once.matches(r#""measurements":"#).count(), 1, "{file:?}");
        assert_eq!(rewritten(&twice), once);
        fs::write(&twice, &once).unwrap();
        assert_eq!(rewritten(&twice), once);
    });
}
