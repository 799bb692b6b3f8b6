//! Real `lspci` output, held against a table of answers. The captures have their own licences and
//! are not part of the project, so DOORBELL_TEST_CAPTURES names their folder.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::pastes::manglings;

fn folder() -> PathBuf {
    std::env::var_os("DOORBELL_TEST_CAPTURES").expect("DOORBELL_TEST_CAPTURES").into()
}

/// `256M`, or `-` for null.
fn size(text: &str) -> Value {
    let (digits, unit) = text.split_at(text.len() - 1);
    json!(digits.parse::<u64>().ok().map(|n| n * if unit == "G" { GIB } else { MIB }))
}

/// `2.5x16`, or `-` for nulls.
fn link(text: &str) -> Value {
    let (speed, width) = text.split_once('x').unwrap_or_default();
    json!([speed.parse::<f64>().ok(), width.parse::<u8>().ok()])
}

#[test]
#[ignore = "needs the captures"]
fn every_capture_gives_its_answers() {
    let folder = folder();
    let table = fs::read_to_string(folder.join("answers.tsv")).unwrap();
    for row in table.lines().filter(|row| !row.starts_with('#')) {
        let [file, count, address, index, bar_size, now, most, driver] =
            row.split('\t').collect::<Vec<_>>()[..]
        else {
            panic!("{row}");
        };
        let output = json_of(program().arg("--from").arg(folder.join(file)));
        let gpus = output["gpus"].as_array().unwrap();
        let gpus: Vec<_> = gpus.iter().filter(|gpu| gpu["vendor"] == "10de").collect();
        assert_eq!(gpus.len().to_string(), count, "{file}");
        if address == "-" {
            continue;
        }
        let gpu = gpus.iter().find(|gpu| gpu["address"] == address).expect(file);
        let bars = gpu["bars"].as_array().unwrap();
        let window = bars.iter().find(|bar| bar["role"] == "memory").unwrap_or(&Value::Null);
        assert!(index == "?" || window["index"] == json!(index.parse::<u8>().ok()), "{file}");
        assert_eq!(window["size"], size(bar_size), "{file}");
        let found = &gpu["link"];
        assert_eq!(json!([found["speed_gts"], found["width"]]), link(now), "{file}");
        assert_eq!(json!([found["max_speed_gts"], found["max_width"]]), link(most), "{file}");
        assert_eq!(gpu["driver"], json!(Some(driver).filter(|&name| name != "-")), "{file}");
    }
}

#[test]
#[ignore = "needs the captures"]
fn captures_get_the_findings_that_they_deserve() {
    let folder = folder();
    let expected: [(&str, &[&str]); 9] = [
        ("h100-x8-pcie-switch.lspci-vvv", &[]),
        ("mx150-optimus.lspci-vvvxxxx", &[]),
        ("grid-k520-xen-aws.lspci-vv", &[]),
        ("gtx1060-unprivileged.lspci-v", &[]),
        ("jetson-thor.lspci-vv", &[]),
        ("gts450-nouveau.lspci-v", &["wrong-driver"]),
        ("gtx1060-vfio-pci.lspci-v", &["wrong-driver"]),
        ("rtx5090-thunderbolt-rebar32g.lspci-vvxxx", &["link-tunnel"]),
        ("rtx5090-thunderbolt-bar256m.lspci-vvxxx", &["no-driver", "bar-small", "link-tunnel"]),
    ];
    for (name, ids) in expected {
        let machine = parse(fs::read(folder.join(format!("{name}.txt"))).unwrap());
        assert_eq!(findings(&unmeasured(&machine)), ids, "{name}");
    }
}

#[test]
#[ignore = "needs the captures"]
fn captures_survive_pasting() {
    let folder = folder();
    for name in ["gtx1060-unprivileged.lspci-v", "rtx5090-thunderbolt-rebar32g.lspci-vvxxx"] {
        let text = fs::read_to_string(folder.join(format!("{name}.txt"))).unwrap();
        let original = parse(&text);
        for (how, mangled) in manglings(&text) {
            assert_eq!(parse(mangled), original, "{name}, {how}");
        }
    }
}
