//! The modes give right results, on every kind of GPU.

use doorbell_run::figures::pipeline::modes;

use crate::support::{doorbell_on, every_gpu, gpu};
use crate::{QUICK, run_of};

#[test]
fn every_mode_runs_or_is_skipped_with_a_reason() {
    for gpu in every_gpu() {
        let run = run_of(doorbell_on(&gpu).args(QUICK).args(["--size", "64K", "--work", "3"]));
        let (results, can_prefetch) =
            (&run.results, gpu.fake.as_ref().is_none_or(|fake| fake.profile.concurrent_managed));
        for id in modes().map(|mode| mode.id) {
            let expected = can_prefetch || id != "pipeline/managed/prefetch";
            assert_eq!(results.with_id(id).next().is_some(), expected, "{id}");
            assert_eq!(
                results.with_id(&format!("{id}/recorded")).next().is_some(),
                expected,
                "{id}"
            );
            assert_eq!(
                results.pipeline.timelines.iter().any(|line| line.id == id),
                expected,
                "{id}"
            );
            assert_eq!(results.skipped.iter().any(|skipped| skipped.id == id), !expected, "{id}");
        }
        let sizes = |id| Vec::from_iter(results.with_id(id).map(|found| found.size));
        assert_eq!(sizes("pipeline/streams"), [2, 4, 8, 16]);
        assert_eq!(sizes("pipeline/predicted"), [1, 2, 4, 8, 16]);
        assert_eq!(sizes("pipeline/pinned"), [1]);
        assert_eq!(sizes("pipeline/reuse/zerocopy"), [1, 2, 4, 8, 16]);
        assert_eq!(sizes("pipeline/touch/after"), [1]);
        assert_eq!(sizes("pipeline/submit/graph"), [4096]);
    }
}

#[test]
fn sizes_that_do_not_divide_come_out_right() {
    let gpu = gpu();
    for (size, chunks, streams) in [("4", 1, 1), ("28", 7, 2), ("40004", 13, 3), ("4100", 1000, 6)]
    {
        let (k, n) = (chunks.to_string(), streams.to_string());
        let args = ["--size", size, "--chunks", &k, "--streams", &n, "--work", "9"];
        let modes = if chunks > 100 { &["--mode", "streams,producer"][..] } else { &[] };
        let run = run_of(doorbell_on(&gpu).args(QUICK).args(args).args(modes));
        let timelines = &run.results.pipeline.timelines;
        let timeline = timelines.iter().find(|line| line.id == "pipeline/streams").unwrap();
        let rows = Vec::from_iter(timeline.rows.iter().filter(|row| !row.host));
        assert_eq!((rows.len(), timeline.rows.len()), (streams, streams + 1));
        assert_eq!(rows.iter().map(|row| row.spans.len()).sum::<usize>(), 3 * chunks);
    }
}

#[test]
fn a_timeline_keeps_each_chunks_stages_in_order() {
    let run = run_of(doorbell_on(&gpu()).args(QUICK).args(["--size", "1M", "--work", "1"]));
    for line in run.results.pipeline.timelines.iter().filter(|line| line.chunks == 16) {
        let spans =
            Vec::from_iter(line.rows.iter().filter(|row| !row.host).flat_map(|row| &row.spans));
        for chunk in 0..16 {
            let times = ["upload", "kernel", "download"].map(|kind| {
                let span =
                    spans.iter().find(|span| span.kind == kind && span.chunk == chunk).unwrap();
                [span.start_us, span.end_us]
            });
            // Engines read the clock in steps of up to a microsecond.
            assert!(
                times.as_flattened().windows(2).all(|at| at[0] <= at[1] + 2.0),
                "{}: {times:?}",
                line.id
            );
        }
    }
}

#[test]
fn one_mode_is_shown_alone_and_goes_to_perfetto() {
    let trace = tempfile::NamedTempFile::new().unwrap();
    let gpu = gpu();
    let mut command = doorbell_on(&gpu);
    command
        .args(QUICK)
        .args(["--size", "64K", "--mode", "default-stream", "--chrome"])
        .arg(trace.path());
    let text = String::from_utf8(command.output().unwrap().stdout).unwrap();
    assert!(text.contains("default-stream: The call on the legacy stream"), "{text}");
    assert!(!text.contains("zerocopy") && !text.contains("stage/"), "{text}");
    let events: Vec<serde_json::Value> =
        serde_json::from_slice(&std::fs::read(trace).unwrap()).unwrap();
    let count = |name: &str| events.iter().filter(|event| event["name"] == name).count();
    assert_eq!(["process_name", "thread_name", "kernel", "legacy"].map(count), [1, 5, 32, 32]);
}

#[test]
fn transposing_reports_rates_and_memory() {
    let args = ["pipeline", "--workload", "transpose", "--side", "77", "--samples", "3"];
    let frames = run_of(doorbell_on(&gpu()).args(args)).results.pipeline.frames;
    let found = frames.iter().map(|way| (&*way.id, way.frames, way.host_bytes, way.device_bytes));
    let two = 2 * 77 * 77 * 4;
    let expected = [
        ("transpose/copies", 3, two, two),
        ("transpose/zerocopy", 3, two, 0),
        ("transpose/kernel", 3, 0, two),
        ("transpose/device-to-device", 3, 0, two),
    ];
    assert_eq!(Vec::from_iter(found), expected);
}

#[test]
fn shared_memory_runs_where_the_device_allows() {
    for gpu in every_gpu() {
        let results = run_of(doorbell_on(&gpu).args(["bench", "svm", "--samples", "1"])).results;
        assert_eq!(
            results.measurements.iter().filter(|found| found.id.contains("list")).count(),
            4
        );
        let profile = gpu.fake.as_ref().map(|fake| fake.profile);
        for (id, allowed) in [
            ("svm/counter/mapped", profile.map(|profile| profile.host_atomics)),
            ("svm/counter/managed", profile.map(|profile| profile.concurrent_managed)),
        ] {
            let measured = results.with_id(id).next().is_some();
            assert_eq!(measured, allowed.unwrap_or(measured), "{id}");
            assert_ne!(measured, results.skipped.iter().any(|skipped| skipped.id == id), "{id}");
        }
    }
}

#[test]
fn bench_measures_what_a_wanted_id_is_worked_out_from() {
    let args = ["bench", "pipeline/predicted", "--samples", "1", "--max-size", "4M"];
    let results = run_of(doorbell_on(&gpu()).args(args)).results;
    assert_eq!(results.with_id("pipeline/predicted").count(), 5);
    assert!(results.with_id("pipeline/sync").next().is_none());
}
