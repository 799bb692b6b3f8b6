//! The page as Chromium lays it out. `.ci/browser` runs these.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::page::page;
use crate::sample::{whole, with_markup};

/// What probe.html sees of the page at this width.
fn seen(runs: &[&Value], width: u32) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name).display().to_string();
    fs::write(path("page.html"), page(runs)).unwrap();
    fs::write(path("probe.html"), include_str!("probe.html")).unwrap();
    let output = Command::new(std::env::var_os("CHROMIUM").unwrap_or("chromium".into()))
        .args(["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"])
        .args(["--allow-file-access-from-files", &format!("--user-data-dir={}", path("profile"))])
        .arg(format!("file://{}#{width}", path("probe.html")))
        .output()
        .expect("Chromium must be installed");
    let dom = String::from_utf8_lossy(&output.stdout);
    let json = dom.split_once("<pre id=\"seen\">").and_then(|(_, rest)| rest.split_once("</pre>"));
    serde_json::from_str(json.unwrap_or_else(|| panic!("{output:?}")).0).unwrap()
}

fn assert_sound(seen: &Value) {
    let faults =
        ["fetched", "foreign", "scrollsSideways", "deadLinks", "cutLabels"].map(|key| &seen[key]);
    assert_eq!(json!(faults), json!([0, 0, false, 0, []]), "{seen}");
    assert!(seen["charts"].as_u64().unwrap() >= 8, "{seen}");
}

#[test]
#[ignore = "needs Chromium"]
fn it_shows_the_overlap_on_a_desktop_and_a_phone() {
    let mut run = whole();
    run["recording"] = true.into();
    for width in [1280, 390] {
        let seen = seen(&[&run], width);
        assert_sound(&seen);
        assert_eq!(seen["banner"], 1);
        let (pageable, streams) = (&seen["modes"][0], &seen["modes"][1]);
        assert_eq!([&pageable["overlaps"], &streams["overlaps"]], [false, true]);
        // Both have uploads of 100 µs, and one scale.
        assert_eq!(pageable["barWidth"], streams["barWidth"]);
        assert!(streams["barWidth"].as_u64().unwrap() > 10);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn markup_in_a_run_file_does_nothing() {
    assert_sound(&seen(&[&whole(), &with_markup("\"><img src=x>")], 1280));
}
