//! Advice on single copies.

use super::{Advice, beats, paired, time};
use crate::lab::{Measurement, Results};
use crate::units::{bytes, figure, seconds};

const PAGEABLE: &str = "staging/upload/pageable";
const PINNED: &str = "staging/upload/pinned";
const COPIER: &str = "staging/upload/copier";

fn rate(found: &Measurement) -> String {
    format!("{} GB/s", figure(found.size as f64 / found.seconds() / 1e9))
}

/// The size from which on `id` beats the driver's copy of ordinary memory.
fn pays_from(results: &Results, id: &str) -> Option<u64> {
    let pairs = paired(results, id, PAGEABLE);
    pairs
        .iter()
        .rev()
        .take_while(|(ours, driver)| beats(ours, driver))
        .last()
        .map(|pair| pair.0.size)
}

pub fn large(results: &Results) -> Option<Advice> {
    let (pinned, pageable) = *paired(results, PINNED, PAGEABLE).last()?;
    let copier = results.find(COPIER, pinned.size);
    let evidence = format!(
        "An upload of {} runs at {} from ordinary memory{} and at {} from pinned memory.",
        bytes(pinned.size),
        rate(pageable),
        copier.map(|found| format!(", at {} through Copier,", rate(found))).unwrap_or_default(),
        rate(pinned),
    );
    let action = match [PINNED, COPIER].map(|id| pays_from(results, id).map(bytes)) {
        [Some(pinned), Some(copier)] => format!(
            "From {pinned} up, copy from pinned memory. For ordinary memory, use Copier from {copier} up."
        ),
        [Some(pinned), None] => format!("From {pinned} up, copy from pinned memory."),
        [None, _] => "Copy ordinary memory as it is: pinning gains nothing here.".into(),
    };
    Advice::of_the_link(action, evidence)
}

pub fn registering(results: &Results) -> Option<Advice> {
    let register = results.largest("staging/reuse/register")?;
    let registered = results.find("staging/reuse/registered-copy", register.size)?;
    let driver = results.find("staging/split/driver", register.size)?;
    let pays_from = |other: &Measurement| {
        let saving = other.seconds() - registered.seconds();
        (saving > 0.1 * registered.seconds()).then(|| (register.seconds() / saving).floor() + 1.0)
    };
    let action = match pays_from(driver) {
        None => "Do not register memory for the sake of copies.".into(),
        Some(..=1.0) => "Register a large buffer even for one copy, and keep it registered.".into(),
        Some(copies) => format!("Register a buffer that will be copied {copies} times or more."),
    };
    let mut evidence = format!(
        "Registering and unregistering {} costs {}, and its upload then takes {} in place of {}.",
        bytes(register.size),
        time(register),
        time(registered),
        time(driver),
    );
    if let Some(copier) =
        results.find(COPIER, register.size).filter(|_| pays_from(driver).is_some())
    {
        evidence += &match pays_from(copier) {
            Some(copies) => format!(
                " Copier takes {} with no registering; against that it pays from copy number {copies} on.",
                time(copier)
            ),
            None => {
                format!(" Copier takes {} with no registering, which is as good.", time(copier))
            }
        };
    }
    Advice::of_the_link(action, evidence)
}

pub fn small(results: &Results) -> Option<Advice> {
    let fixed = results.derived("descriptor/fixed-cost")?.value / 1e6;
    let per_byte = results.derived("descriptor/cost-per-byte")?.value / 1e9;
    let even = Some(fixed / per_byte).filter(|size| (1.0..1e12).contains(size))? as u64;
    let evidence = format!(
        "A copy costs {} before its first byte, which at {} GB/s is the time of {}.",
        seconds(fixed),
        figure(1e-9 / per_byte),
        bytes(even)
    );
    let action = format!("Merge copies that are smaller than {}.", bytes(even.next_power_of_two()));
    Advice::of_the_driver(action, evidence)
}
