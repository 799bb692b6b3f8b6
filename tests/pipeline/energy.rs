//! Power from a Jetson's sensors, and from none.

use std::fs;
use std::time::Duration;

use crate::lab::pipeline::{self, Mode, Options};
use crate::lab::{Lab, Settings};

use crate::run_of;
use crate::support::{Fake, TestGpu, on_real_gpu, profile};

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
    let (gpu, mut sampler) = (TestGpu::fake(profile::ORIN), crate::lab::exactly(1));
    let mut lab = Lab::new(&gpu, Settings::default(), &mut sampler);
    pipeline::run(&mut lab, &options, &|_| {}).unwrap();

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

#[test]
fn with_no_sensor_it_says_so() {
    // The fake's PCI address could be a real GPU's, and a Jetson has rails whatever the driver.
    if on_real_gpu()
        || ["/dev/nvidiactl", "/dev/nvmap"].iter().any(|node| fs::exists(node).unwrap())
    {
        return;
    }
    let args = ["pipeline", "--size", "4K", "--mode", "pinned", "--samples", "1"];
    let results = run_of(Fake::new(profile::DISCRETE).doorbell().args(args)).results;
    assert_eq!(results.pipeline.power, None);
    assert!(results.skipped[0].reason.starts_with("there is no power sensor"));
}
