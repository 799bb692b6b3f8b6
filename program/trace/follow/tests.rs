//! The summary of a trace, fed the real ioctls of the recording.

use crate::trace::follow::recurring::TIMES;
use crate::trace::follow::seen::Activity;
use crate::trace::follow::summary::{MOST_KINDS, Summariser, Summary};
use crate::trace::recording;
use crate::trace::scene_log::SceneEvent;
use crate::trace::scenes::Scene;
use crate::trace::shim::record::{IOCTL, Record};
use doorbell_decode::tables::Branch;

/// A scene's ioctls, as the shim would send them from `call`.
fn records(scene: Scene, call: &str) -> Vec<Record> {
    let capture = recording::captures().into_iter().find(|one| one.scene == scene).unwrap();
    let record = |event: &SceneEvent| {
        let SceneEvent::Ioctl { node, request, argument, .. } = event else { return None };
        let length = argument.len().min(128);
        let mut record = Record { request: *request, length: length as u64, ..Record::new(IOCTL) };
        record.node[..node.len()].copy_from_slice(node.as_bytes());
        record.call[..call.len()].copy_from_slice(call.as_bytes());
        record.data[..length].copy_from_slice(&argument[..length]);
        Some(record)
    };
    capture.calls.iter().flat_map(|call| &call.watched.events).filter_map(record).collect()
}

fn summarise(records: impl IntoIterator<Item = Record>) -> Summary {
    let mut summariser = Summariser::new(0, Branch::new(580));
    records.into_iter().for_each(|record| drop(summariser.add(&record)));
    summariser.finish(0)
}

fn found(records: impl IntoIterator<Item = Record>) -> Vec<(Activity, u64)> {
    summarise(records).recurring.iter().map(|found| (found.activity, found.times)).collect()
}

#[test]
fn start_up_does_not_recur_whether_or_not_its_calls_can_be_told() {
    for [init, retain] in [["cuInit", "cuDevicePrimaryCtxRetain"], ["", ""]] {
        let start_up = [records(Scene::Init, init), records(Scene::Context, retain)].concat();
        assert_eq!(found(start_up), []);
    }
}

#[test]
fn loops_are_found() {
    let loops = [
        (Scene::HostAlloc, "cuMemHostAlloc", Activity::Pinning),
        (Scene::Register, "", Activity::Pinning),
        (Scene::Alloc, "cuMemAlloc_v2", Activity::Allocating),
        (Scene::Context, "cuDevicePrimaryCtxRetain", Activity::CreatingContexts),
    ];
    for (scene, call, activity) in loops {
        let once = records(scene, call);
        assert_eq!(found(once.repeat(TIMES as usize - 1)), []);
        assert_eq!(found(once.repeat(25)), [(activity, 25)]);
    }
}

#[test]
fn memory_that_is_allocated_early_and_kept_is_start_up() {
    const SECOND: u64 = 1_000_000_000;
    let is_reported = |records: Vec<Record>, last_second: u64| {
        let mut summariser = Summariser::new(0, Branch::new(580));
        let step = last_second * SECOND / records.len() as u64;
        for (i, record) in (0..).zip(records) {
            summariser.add(&Record { start: i * step, ..record });
        }
        let summary = summariser.finish(10 * SECOND);
        summary.recurring.iter().any(|found| found.activity == Activity::Allocating)
    };
    let allocate = records(Scene::Alloc, "cuMemAlloc_v2");
    let mut free = records(Scene::Init, "cuMemFree_v2");
    free.retain(|record| record.request == 0xc010_4629);
    assert!(!is_reported(allocate.repeat(50), 1));
    assert!(is_reported(allocate.repeat(50), 9));
    assert!(is_reported([allocate, free].concat().repeat(50), 1));
}

#[test]
fn once_in_each_of_many_processes_is_no_loop() {
    let once = records(Scene::HostAlloc, "cuMemHostAlloc");
    let in_process = |process| once.iter().map(move |&record| Record { process, ..record });
    assert_eq!(found((0..1000).flat_map(in_process)), []);
}

#[test]
fn endless_kinds_share_a_row_and_are_all_counted() {
    let one = records(Scene::Alloc, "")[0];
    let summary = summarise((0..3 * MOST_KINDS as u32).map(|request| Record { request, ..one }));
    assert_eq!(summary.kinds.len(), MOST_KINDS + 1);
    assert_eq!(summary.kinds.iter().map(|row| row.tally.count).sum::<u64>(), 3 * MOST_KINDS as u64);
}
