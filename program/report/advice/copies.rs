//! Advice on single copies.

use super::evidence::{beats, gains_nothing, paired, require_sound, time};
use super::piece::Advice;
use doorbell_host::units::{bytes, figure, seconds};
use doorbell_run::figures::{descriptor, staging};
use doorbell_run::{Figure, Measurement, Results};

fn rate(found: &Measurement) -> String {
    format!("{} GB/s", figure(found.size as f64 / found.seconds() / 1e9))
}

/// The size from which on `way` beats the driver's copy of ordinary memory.
fn pays_from(results: &Results, way: Figure) -> Option<u64> {
    let pairs = paired(results, way, staging::UPLOAD_PAGEABLE);
    pairs
        .iter()
        .rev()
        .take_while(|(ours, driver)| beats(ours, driver))
        .last()
        .map(|pair| pair.0.size)
}

pub fn large(results: &Results) -> Option<Advice> {
    require_sound(
        results,
        &[staging::UPLOAD_PAGEABLE, staging::UPLOAD_PINNED, staging::UPLOAD_COPIER],
    )?;
    let (pinned, pageable) =
        *paired(results, staging::UPLOAD_PINNED, staging::UPLOAD_PAGEABLE).last()?;
    let copier = results.find(staging::UPLOAD_COPIER, pinned.size);
    let evidence = format!(
        "An upload of {} runs at {} from ordinary memory{} and at {} from pinned memory.",
        bytes(pinned.size),
        rate(pageable),
        copier.map(|found| format!(", at {} through Copier,", rate(found))).unwrap_or_default(),
        rate(pinned),
    );
    let pinned_from = pays_from(results, staging::UPLOAD_PINNED)
        .filter(|_| !copier.is_some_and(|copier| beats(copier, pinned)));
    let action = match [pinned_from, pays_from(results, staging::UPLOAD_COPIER)]
        .map(|size| size.map(bytes))
    {
        [Some(pinned), Some(copier)] => format!(
            "From {pinned} up, copy from pinned memory. For ordinary memory, use Copier from {copier} up."
        ),
        [Some(pinned), None] => format!("From {pinned} up, copy from pinned memory."),
        [None, Some(copier)] => format!("For ordinary memory, use Copier from {copier} up."),
        _ if copier.into_iter().chain([pinned]).all(|way| gains_nothing(way, pageable)) => format!(
            "Copy ordinary memory as it is at {}: pinning gains nothing there.",
            bytes(pinned.size)
        ),
        _ => return None,
    };
    Advice::of_the_link(action, evidence)
}

pub fn fresh_pages(results: &Results) -> Option<Advice> {
    require_sound(
        results,
        &[staging::FRESH_PAGEABLE, staging::FRESH_COPIER, staging::DOWNLOAD_PAGEABLE],
    )?;
    let (warm, fresh) =
        *paired(results, staging::DOWNLOAD_PAGEABLE, staging::FRESH_PAGEABLE).last()?;
    let copier =
        results.find(staging::FRESH_COPIER, fresh.size).filter(|found| beats(found, fresh));
    let evidence = format!(
        "The driver downloads {} at {} into fresh pages, and at {} into touched ones.{}",
        bytes(fresh.size),
        rate(fresh),
        rate(warm),
        copier
            .map(|found| format!(" Copier fills fresh ones at {}.", rate(found)))
            .unwrap_or_default(),
    );
    let action = format!(
        "Download into a buffer that you keep{}.",
        if copier.is_some() { ", or have Copier fill a new one" } else { "" }
    );
    Advice::of_the_driver(action, evidence).filter(|_| beats(warm, fresh))
}

/// Registering is held against the faster way to copy without it.
pub fn registering(results: &Results) -> Option<Advice> {
    require_sound(
        results,
        &[
            staging::REUSE_REGISTER,
            staging::REUSE_REGISTERED_COPY,
            staging::SPLIT_DRIVER,
            staging::UPLOAD_PAGEABLE,
            staging::UPLOAD_PINNED,
            staging::UPLOAD_COPIER,
        ],
    )?;
    let register = results.largest(staging::REUSE_REGISTER)?;
    let size = register.size;
    let (registered, driver) = (
        results.find(staging::REUSE_REGISTERED_COPY, size)?,
        results.find(staging::SPLIT_DRIVER, size)?,
    );
    let copier = results.find(staging::UPLOAD_COPIER, size);
    if copier.is_none() && results.largest(staging::UPLOAD_COPIER).is_some() {
        return None;
    }
    let rival = copier.filter(|copier| copier.seconds() < driver.seconds()).unwrap_or(driver);
    // The sweep is another experiment, and what it does not bear out is not advised.
    let sweep_agrees = |way| {
        paired(results, way, staging::UPLOAD_PAGEABLE).is_empty()
            || pays_from(results, way).is_some_and(|from| from <= size)
    };
    let by_copier = beats(rival, driver) && sweep_agrees(staging::UPLOAD_COPIER);
    let amount = bytes(size);
    let pays_from_copy = |other: &Measurement| {
        (register.seconds() / (other.seconds() - registered.seconds())).floor() + 1.0
    };
    let action = if gains_nothing(registered, rival) {
        format!(
            "Do not register {amount} for the sake of copies{}.",
            if by_copier { ": use Copier" } else { "" }
        )
    } else if beats(registered, rival) && sweep_agrees(staging::UPLOAD_PINNED) {
        match pays_from_copy(rival) {
            ..=1.0 => format!("Register {amount} even for one copy, and keep it registered."),
            copies => format!(
                "Register {amount} only if it will be copied {copies} times or more{}.",
                if by_copier { "; for fewer, use Copier" } else { "" }
            ),
        }
    } else {
        return None;
    };
    let mut evidence = format!(
        "Registering and unregistering it costs {}. An upload then takes {}, in place of {} by the driver{}.",
        time(register),
        time(registered),
        time(driver),
        copier.map(|copier| format!(" or {} by Copier", time(copier))).unwrap_or_default(),
    );
    if rival != driver && beats(registered, driver) {
        let copies = pays_from_copy(driver);
        evidence += &format!(" Without Copier it would pay from copy number {copies} on.");
    }
    Advice::of_the_link(action, evidence)
}

pub fn small(results: &Results) -> Option<Advice> {
    if results.sweep(descriptor::COMPLETE).any(|found| found.samples < 2) {
        return None;
    }
    let fixed = results.derived(descriptor::FIXED_COST)?.value / 1e6;
    let per_byte = results.derived(descriptor::COST_PER_BYTE)?.value / 1e9;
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
