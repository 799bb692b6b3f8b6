//! Power where there is no sensor.

use std::fs;

use crate::run_of;
use crate::support::{Fake, on_real_gpu, profile};

#[test]
fn with_no_sensor_it_says_so() {
    // The fake's PCI address could be a real GPU's, and a Jetson has rails whatever the driver.
    let may_have_one = on_real_gpu()
        || ["/dev/nvidiactl", "/dev/nvmap"].iter().any(|node| fs::exists(node).unwrap());
    let args = ["pipeline", "--size", "4K", "--mode", "pinned", "--samples", "1"];
    let results = run_of(Fake::new(profile::DISCRETE).doorbell().args(args)).results;
    let says_so = results
        .skipped
        .iter()
        .any(|skipped| skipped.reason.starts_with("there is no power sensor"));
    assert_eq!(results.pipeline.power.is_none(), says_so);
    assert!(says_so || may_have_one);
}
