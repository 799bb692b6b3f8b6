//! From each GPU's rates to its ratio, and to which GPUs slow down.

use super::causes::{Rates, causes};
use super::{measured, named, on_pci};
use crate::report::significance::differ;
use doorbell_host::units::figure;
use doorbell_run::figures::devices::{DIRECTIONS, Direction, of_gpu};
use doorbell_run::{Derived, Run, Skipped};

/// A GPU slows down if it keeps less than this share of its rate, by more than the noise.
const SLOWED: f64 = 0.9;

/// Adds the derived figures of a run of several GPUs, less those in doubt.
pub fn conclude(run: &mut Run) {
    let (mut derived, mut skipped) = (Vec::new(), Vec::new());
    for way in &DIRECTIONS {
        let mut all = Vec::new();
        let (mut withheld, sum_falls) = (None, sum_falls(run, way));
        for gpu in &run.results.compared_gpus {
            let both = measured(run, way.alone, gpu).zip(measured(run, way.together, gpu));
            let Some((alone, together)) = both else { continue };
            let id = of_gpu(way.ratio.id, gpu.ordinal);
            let doubt = [alone, together].into_iter().find_map(|found| {
                Some(format!("withheld: it rests on {}, and {}", found.id, found.own_doubt()?))
            });
            if let Some(reason) = doubt {
                withheld.get_or_insert(reason.clone());
                skipped.push(Skipped { id, reason });
                continue;
            }
            if alone.samples.min(together.samples) < 2 {
                withheld.get_or_insert("withheld: one sample has no spread to judge by".into());
            }
            let ratio = together.median / alone.median;
            let text = format!(
                "GPU {}, {}: {} GB/s alone and {} together, a ratio of {ratio:.2}.",
                gpu.ordinal,
                way.name,
                figure(alone.median),
                figure(together.median)
            );
            derived.extend(Derived::new(way.ratio, ratio, text).map(|it| Derived { id, ..it }));
            all.push(Rates {
                gpu,
                pci: on_pci(run, gpu),
                alone: alone.median,
                together: together.median,
                is_lower: ratio < SLOWED,
                is_slowed: ratio < SLOWED && (sum_falls || differ(alone, together)),
            });
        }
        match withheld {
            Some(reason) => skipped.push(Skipped { id: way.slowed.id.into(), reason }),
            None if all.is_empty() => {}
            None => derived.extend(verdict(run, way, &all)),
        }
    }
    run.results.derived.extend(derived);
    run.results.skipped.extend(skipped);
    run.results.withhold_derived();
}

/// GPUs that share something may split it differently each time. Their sum is steady all the same.
fn sum_falls(run: &Run, way: &Direction) -> bool {
    let each = run.results.compared_gpus.iter().filter_map(|gpu| measured(run, way.alone, gpu));
    let apart: f64 = each.map(|alone| alone.low).sum();
    run.results.largest(way.sum).is_some_and(|sum| sum.is_sound() && sum.high < apart)
}

fn verdict(run: &Run, way: &Direction, all: &[Rates<'_>]) -> Option<Derived> {
    let those = |is: fn(&Rates<'_>) -> bool| {
        Vec::from_iter(all.iter().filter(|it| is(it)).map(|it| it.gpu.ordinal))
    };
    let (slowed, unclear) = (those(|it| it.is_slowed), those(|it| it.is_lower && !it.is_slowed));
    let when = format!("When all {} copy at once ({})", all.len(), way.name);
    let mut sentences = vec![match slowed.len() {
        0 if unclear.is_empty() => format!("{when}, no GPU slows down by a tenth or more."),
        0 => format!("{when}, no GPU clearly slows down."),
        1 => format!("{when}, {} slows down.", named(slowed.clone())),
        _ => format!("{when}, {} slow down.", named(slowed.clone())),
    }];
    if !unclear.is_empty() {
        sentences.push(format!("The loss of {} is within the noise.", named(unclear)));
    }
    if !slowed.is_empty() {
        sentences.extend(causes(run, all));
    }
    Derived::new(way.slowed, slowed.len() as f64, sentences.join(" "))
}
