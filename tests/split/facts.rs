//! What the real driver does. With DOORBELL_TEST_GPU=1 each scene runs on this machine's GPU;
//! otherwise the same assertions are made of the real bytes in the bundled recording.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::seen::{effects, items, pointers, steps};
use crate::{json_of, support};

fn explain(scene: &str) -> Value {
    let mut command = support::doorbell();
    command.args(["explain", scene, "--json"]);
    command.args((!support::on_real_gpu()).then_some("--recorded"));
    let seen = json_of(&mut command);
    assert_eq!(seen["recorded"], !support::on_real_gpu());
    seen
}

fn buffer(seen: &Value, name: &str) -> u64 {
    items(&seen["buffers"]).iter().find(|b| b["name"] == name).unwrap()["start"].as_u64().unwrap()
}

#[test]
fn a_pinned_copys_descriptor_holds_our_pointers_and_length() {
    let seen = explain("copy-pinned");
    let place = |name| json!({ "address": buffer(&seen, name), "region": name, "offset": 0 });
    let copy = json!({
        "effect": "copy",
        "source": place("your buffer"),
        "destination": place("your device buffer"),
        "length": 64 << 20,
    });
    assert_eq!(effects(&seen, "copy"), [&copy]);
    assert!(!effects(&seen, "fence").is_empty());
    let methods = items(&steps(&seen, "entry")[0]["commands"]["methods"]);
    let start = methods.iter().find(|method| method["name"] == "LAUNCH_DMA").unwrap();
    assert_eq!(start["flags"][0]["field"], "DATA_TRANSFER_TYPE");
    assert!(start["flags"][0]["name"].as_str().unwrap().ends_with("PIPELINED"));
    assert_eq!(seen["counts"]["ioctls"], 0);
    assert_eq!(steps(&seen, "doorbell")[0]["channel"], steps(&seen, "entry")[0]["channel"]);
}

#[test]
fn a_pageable_copy_goes_through_staging_buffers() {
    let seen = explain("copy-pageable");
    let (start, mut next) = (buffer(&seen, "your device buffer"), 0);
    let mut sources = BTreeSet::new();
    for copy in effects(&seen, "copy") {
        assert_eq!(copy["destination"]["address"], start + next);
        next += copy["length"].as_u64().unwrap();
        sources.insert(copy["source"]["region"].as_str().unwrap());
    }
    assert_eq!(next, 64 << 20);
    assert!(sources.len() >= 2, "{sources:?}");
    assert!(sources.iter().all(|source| source.starts_with("the driver's staging buffer")));
}

#[test]
fn a_small_copy_travels_inside_the_commands() {
    let seen = explain("copy-small");
    let inline = effects(&seen, "inline_data")[0];
    assert_eq!(inline["destination"]["address"], buffer(&seen, "your device buffer"));
    assert_eq!(inline["length"], 1024);
    let methods = items(&steps(&seen, "entry")[0]["commands"]["methods"]);
    let data = methods.iter().find(|method| method["name"] == "LOAD_INLINE_DATA").unwrap();
    assert_eq!(data["data"], json!(vec![0xabab_ababu32; 256]));
}

#[test]
fn a_launch_and_a_graph_take_no_ioctl_and_one_doorbell() {
    for scene in ["launch", "graph"] {
        let seen = explain(scene);
        assert_eq!(seen["counts"]["ioctls"], 0, "{scene}");
        assert_eq!(seen["counts"]["doorbells"], 1, "{scene}");
        assert!(!effects(&seen, "launch").is_empty(), "{scene}");
    }
}

#[test]
fn a_launchs_descriptor_holds_our_grid_and_points_at_our_arguments() {
    let seen = explain("launch");
    let launch = &seen["launch"];
    assert_eq!(json!([launch["grid"], launch["block"]]), json!([[7, 5, 3], [11, 3, 2]]));
    assert!((4096..=4096 + 1024).contains(&launch["shared_bytes"].as_u64().unwrap()), "{launch}");
    assert_eq!(pointers(launch), [("your device buffer", 0)]);
    assert_eq!(launch["arguments"][1]["bytes"], "eeffc000");
    assert_eq!(launch, &seen["calls"][0]["launch"]);
}

#[test]
fn a_first_launch_points_at_code_that_was_just_uploaded() {
    let seen = explain("first-launch");
    let code = seen["launch"]["program"]["address"].as_u64().unwrap();
    let uploads = effects(&seen, "inline_data").into_iter().chain(effects(&seen, "copy"));
    let spans = uploads
        .map(|it| [&it["destination"]["address"], &it["length"]].map(|n| n.as_u64().unwrap()));
    assert_eq!(spans.filter(|&[start, length]| code.wrapping_sub(start) < length).count(), 1);
}

#[test]
fn the_links_between_a_graphs_descriptors_lead_to_all_its_kernels() {
    let seen = explain("graph");
    let graph = &seen["calls"][0]["graph"];
    let all = items(&graph["chains"]).iter().flat_map(items);
    assert_eq!(all.filter(|it| it["grid"] == json!([1, 1, 1])).count(), 100);
    assert_eq!(graph["unseen"], 0);
    assert!(effects(&seen, "launch").len() < 20);
}

#[test]
fn a_graphs_update_travels_with_its_next_launch() {
    let seen = explain("graph-update");
    assert_eq!(seen["calls"][0]["steps"], json!([]));
    assert_eq!(seen["launch"]["arguments"][1]["bytes"], "afec0d00");
    assert_eq!(pointers(&seen["launch"]), [("your device buffer", 0)]);
}

#[test]
fn a_large_memset_is_a_kernel_of_the_drivers() {
    assert_eq!(pointers(&explain("memset")["launch"]), [("your device buffer", 0)]);
}

#[test]
fn an_event_is_a_fence_that_another_channel_waits_for() {
    let seen = explain("event");
    let of = |effect: &&Value| json!([effect["place"], effect["value"]]);
    let fences = Vec::from_iter(effects(&seen, "fence").iter().map(of));
    assert!(effects(&seen, "wait").iter().any(|wait| fences.contains(&of(wait))), "{fences:?}");
}

#[test]
fn registering_asks_the_kernel_to_pin_our_pages() {
    let seen = explain("register");
    let pins = |step: &&Value| step["class"]["name"] == "NV01_MEMORY_SYSTEM_OS_DESCRIPTOR";
    let pin = steps(&seen, "ioctl").into_iter().find(pins).unwrap();
    assert_eq!(pin["address"].as_u64().unwrap() >> 16, buffer(&seen, "your buffer") >> 16);
    assert!(pin["length"].as_u64().unwrap() >= 64 << 20);
    assert!(steps(&seen, "ioctl").iter().all(|step| step["status"]["name"] == "NV_OK"));
    assert_eq!(seen["counts"]["doorbells"], 0);
}

#[test]
fn only_a_sleeping_wait_asks_for_an_interrupt() {
    assert!(effects(&explain("wait-spin"), "interrupt").is_empty());
    assert!(!effects(&explain("wait-sleep"), "interrupt").is_empty());
}

#[test]
fn the_kernel_driver_answers_with_no_libcuda() {
    let seen = explain("hello");
    assert_eq!(seen["counts"]["ioctls"], 2);
    assert!(seen["driver"].as_str().unwrap().contains('.'));
    assert!(seen["cards"][0]["id"].as_str().unwrap().starts_with("10de:"));
}

#[test]
fn a_load_through_a_bar_is_far_slower_than_a_cached_one() {
    let seen = explain("bar");
    let time = |i: usize| seen["loads"][i]["nanoseconds"].as_f64().unwrap();
    assert!(time(2) > 10.0 * time(0), "{}", seen["loads"]);
}

#[test]
fn a_fault_sticks_to_the_childs_context_alone() {
    let seen = explain("fault");
    let errors: Vec<_> = items(&seen["results"]).iter().map(|r| r["error"].as_str()).collect();
    let illegal = Some("CUDA_ERROR_ILLEGAL_ADDRESS");
    assert_eq!(errors, [None, None, illegal, illegal, illegal, None]);
}
