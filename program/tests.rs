//! The pipeline on the fake driver, where a test must reach into the process: to make one call
//! fail, or to stand in for a Jetson's sensors.

#[path = "../tests/support/mod.rs"]
mod support;

use std::fs;
use std::time::Duration;

use crate::lab::failure::Failure;
use crate::lab::harness::{Lab, Settings};
use crate::lab::pipeline::options::{Mode, Options};
use crate::lab::pipeline::schedule;
use crate::lab::sampling::exactly;
use doorbell::sys::{CUDA_ERROR_UNKNOWN, CUDA_SUCCESS};
use doorbell_run::Results;
use doorbell_run::figures::pipeline::modes;
use support::{TestGpu, profile};

fn in_process(gpu: &TestGpu) -> Result<Results, Failure> {
    let options = Options {
        size: Some(256),
        chunks: vec![2],
        work: Some(1),
        hold: Default::default(),
        ..Options::default()
    };
    let mut sampler = exactly(1);
    let settings = Settings { brief: true, ..Settings::default() };
    let mut lab = Lab::new(gpu, settings, &mut sampler);
    schedule::run(&mut lab, &options, &|_| {}).map(|()| lab.results)
}

#[test]
fn a_short_run_has_every_modes_timeline() {
    let results = in_process(&TestGpu::fake(profile::DISCRETE)).unwrap();
    assert_eq!(
        Vec::from_iter(results.pipeline.timelines.iter().map(|line| &line.id)),
        Vec::from_iter(modes().map(|mode| mode.id))
    );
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
fn a_jetsons_rail_gives_joules_for_each_batch() {
    let folder = tempfile::tempdir().unwrap();
    let monitor = "sys/bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon3";
    for (parent, files) in [
        (monitor, [("in1_label", "VDD_IN"), ("in1_input", "5000"), ("curr1_input", "4000")]),
        (
            monitor,
            [("in2_label", "VDD_CPU_GPU_CV"), ("in2_input", "5000"), ("curr2_input", "1600")],
        ),
        (
            "sys/class/thermal/thermal_zone0",
            [("type", "cpu-thermal"), ("temp", "60000"), ("mode", "")],
        ),
        (
            "sys/class/thermal/thermal_zone1",
            [("type", "gpu-thermal"), ("temp", "45500"), ("mode", "")],
        ),
    ] {
        let parent = folder.path().join(parent);
        fs::create_dir_all(&parent).unwrap();
        files.iter().for_each(|(name, text)| fs::write(parent.join(name), text).unwrap());
    }
    let options = Options {
        modes: vec![Mode::Streams, Mode::Managed],
        size: Some(4096),
        hold: Duration::from_millis(500),
        sensors: Some(folder.path().into()),
        ..Options::default()
    };
    let (gpu, mut sampler) = (TestGpu::fake(profile::ORIN), exactly(1));
    let mut lab = Lab::new(&gpu, Settings::default(), &mut sampler);
    schedule::run(&mut lab, &options, &|_| {}).unwrap();

    let power = lab.results.pipeline.power.unwrap();
    assert_eq!(power.sensor, "the rail VDD_CPU_GPU_CV");
    let ids = Vec::from_iter(power.holds.iter().map(|hold| &*hold.id));
    assert_eq!(ids, ["idle", "pipeline/streams", "pipeline/managed/faults"]);
    assert_eq!(power.holds[0].joules_per_batch, None);
    for hold in &power.holds[1..] {
        let seconds = (hold.end_ms - hold.start_ms) / 1e3;
        assert!(seconds >= 0.499 && hold.batches > 1, "{hold:?}");
        assert_eq!((hold.watts, hold.celsius), (Some(8.0), Some(45.5)));
        assert!(
            (hold.joules_per_batch.unwrap() * hold.batches as f64 - 8.0 * seconds).abs() < 1e-6
        );
        assert!(
            power.samples.iter().any(|sample| (hold.start_ms..hold.end_ms).contains(&sample.ms))
        );
    }
    assert!(
        lab.results.pipeline.timelines.iter().all(|line| line.start_ms < power.holds[0].start_ms)
    );
}
