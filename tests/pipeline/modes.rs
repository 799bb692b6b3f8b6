//! The modes give right results, on every kind of GPU, and a wrong one is caught.

use crate::lab::pipeline::{MODE_IDS, Options, PREDICTED};
use crate::lab::{Failure, Lab, Results, Settings, pipeline};
use doorbell::sys::{CUDA_ERROR_UNKNOWN, CUDA_SUCCESS};

use crate::support::{TestGpu, doorbell_on, every_gpu, gpu, profile};
use crate::{QUICK, run_of};

#[test]
fn every_mode_runs_or_is_skipped_with_a_reason() {
    for gpu in every_gpu() {
        let run = run_of(doorbell_on(&gpu).args(QUICK).args(["--size", "64K", "--work", "3"]));
        let (results, can_prefetch) =
            (&run.results, gpu.fake.as_ref().is_none_or(|fake| fake.profile.concurrent_managed));
        for id in MODE_IDS {
            let expected = can_prefetch || *id != "pipeline/managed/prefetch";
            assert_eq!(results.largest(id).is_some(), expected, "{id}");
            assert_eq!(results.largest(&format!("{id}/recorded")).is_some(), expected, "{id}");
            assert_eq!(
                results.pipeline.timelines.iter().any(|line| line.id == *id),
                expected,
                "{id}"
            );
            assert_eq!(results.skipped.iter().any(|skipped| skipped.id == *id), !expected, "{id}");
        }
        let sizes = |id| Vec::from_iter(results.sweep(id).map(|found| found.size));
        assert_eq!(sizes("pipeline/streams"), [2, 4, 8, 16]);
        assert_eq!(sizes(PREDICTED), [1, 2, 4, 8, 16]);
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

fn in_process(gpu: &TestGpu) -> Result<Results, Failure> {
    let options = Options {
        size: Some(256),
        chunks: vec![2],
        work: Some(1),
        hold: Default::default(),
        ..Options::default()
    };
    let mut sampler = crate::lab::exactly(1);
    let settings = Settings { brief: true, ..Settings::default() };
    let mut lab = Lab::new(gpu, settings, &mut sampler);
    pipeline::run(&mut lab, &options, &|_| {}).map(|()| lab.results)
}

#[test]
fn a_short_run_has_every_modes_timeline() {
    let results = in_process(&TestGpu::fake(profile::DISCRETE)).unwrap();
    assert_eq!(Vec::from_iter(results.pipeline.timelines.iter().map(|line| &line.id)), MODE_IDS);
}

/// A fake that "fails" a call with success does nothing for it.
#[test]
fn a_step_that_is_silently_left_out_is_caught() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let fake = gpu.fake.as_ref().unwrap();
    let calls = fake.calls(|| drop(in_process(&gpu).unwrap()));
    let uploads = calls.iter().filter(|call| call.contains("HtoD")).count();
    let missed = (0..uploads).step_by(3).filter(|&nth| {
        fake.fail("HtoD", nth, 1, CUDA_SUCCESS);
        let outcome = in_process(&gpu);
        assert_eq!(fake.heal(), 0);
        !matches!(outcome, Err(Failure::Check(_)))
    });
    assert_eq!(Vec::from_iter(missed), [0usize; 0]);
    fake.fail("cuGraphLaunch", 1, 1, CUDA_SUCCESS);
    let message = in_process(&gpu).unwrap_err().to_string();
    assert_eq!(message, "pipeline/graph: the result is not what the CPU computes");
}

#[test]
fn a_call_that_fails_leaks_nothing_and_hangs_nothing() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let fake = gpu.fake.as_ref().unwrap();
    let names = "Memcpy|Launch|EventRecord";
    let calls = fake.calls(|| drop(in_process(&gpu).unwrap()));
    let count =
        calls.iter().filter(|call| names.split('|').any(|name| call.contains(name))).count();
    for nth in (0..count).step_by(23) {
        fake.fail(names, nth, 1, CUDA_ERROR_UNKNOWN);
        assert!(matches!(in_process(&gpu), Err(Failure::Gpu(_))), "call {nth}");
    }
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
            let measured = results.largest(id).is_some();
            assert_eq!(measured, allowed.unwrap_or(measured), "{id}");
            assert_ne!(measured, results.skipped.iter().any(|skipped| skipped.id == id), "{id}");
        }
    }
}

#[test]
fn bench_measures_what_a_wanted_id_is_worked_out_from() {
    let args = ["bench", PREDICTED, "--samples", "1", "--max-size", "4M"];
    let results = run_of(doorbell_on(&gpu()).args(args)).results;
    assert_eq!(results.sweep(PREDICTED).count(), 5);
    assert!(results.largest("pipeline/sync").is_none());
}
