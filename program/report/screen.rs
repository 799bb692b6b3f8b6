//! What every view does first: it warns of a disturbed run, and takes out whatever was concluded
//! from a figure that is in doubt. The run file itself loses nothing.

use super::Run;
use super::costs::COSTS;
use super::text::{grouped, size_of};
use crate::lab::doubt::{Doubt, NEGATIVE};
use crate::lab::{Measurement, Results, Sharing};
use doorbell_machine::diagnosis::Diagnosis;

/// The copies that the diagnosis holds against the link.
pub const LINK_RATES: [&str; 2] = ["staging/upload/pinned", "staging/download/pinned"];

/// `run` as it is shown, with its `disturbances` filled in.
pub fn screened(run: &Run) -> Run {
    let mut run = run.clone();
    run.results.gpu_sharing = run.results.gpu_sharing.or(sharing_by_diagnosis(&run));
    let results = &mut run.results;
    let signs = results.disturbances();
    results.measurements.iter_mut().for_each(|found| found.in_disturbed_run = !signs.is_empty());
    results.withhold_derived();
    if let Some(mut power) = results.pipeline.power.take() {
        for hold in power.holds.iter_mut().filter(|hold| results.doubts(&hold.id)) {
            hold.joules_per_batch = None;
        }
        results.pipeline.power = Some(power);
    }
    run.diagnosis.iter_mut().for_each(Diagnosis::restate_integrated);
    let is_doubted = |id| results.largest(id).is_some_and(|found| !found.is_sound());
    if let Some(diagnosis) = &mut run.diagnosis
        && (!signs.is_empty() || LINK_RATES.into_iter().any(is_doubted))
    {
        diagnosis.forget_rates();
    }
    run.disturbances = match signs.is_empty() {
        true => partial_warnings(results),
        false => vec![format!(
            "This run was disturbed. {} No advice, finding or derived figure is drawn from its \
             timings. Measure again on a quiet machine; `nvidia-smi` lists who uses the GPU.",
            signs.into_iter().chain(throttling(results)).collect::<Vec<_>>().join(" ")
        )],
    };
    run
}

/// A run with no `gpu_sharing` tells of other processes only here, and not whether they were busy.
fn sharing_by_diagnosis(run: &Run) -> Option<Sharing> {
    let diagnosis = run.diagnosis.as_ref()?;
    let facts = diagnosis.facts.iter().map(|fact| &fact.id);
    let mut ids = facts.chain(diagnosis.findings.iter().map(|finding| &finding.id));
    ids.any(|id| id == "other-processes").then_some(Sharing { other_processes: 1, busy: true })
}

fn throttling(results: &Results) -> Vec<String> {
    let causes = results.measurements.iter().filter_map(|found| found.throttled_by.as_deref());
    let sentence = |(cause, each): (_, Vec<_>)| {
        let (count, all) = (each.len(), results.measurements.len());
        format!("The GPU was throttled by {cause} during {count} of the {all} figures.")
    };
    grouped(causes, |cause| *cause).into_iter().take(3).map(sentence).collect()
}

/// What is wrong with parts of a run. A few noisy figures are normal, and are only marked.
fn partial_warnings(results: &Results) -> Vec<String> {
    let all = &results.measurements;
    let is_unsteady =
        |found: &&Measurement| matches!(found.doubt(), Some(Doubt::Noisy | Doubt::Impossible));
    let headlines = COSTS.each_ref().map(|cost| cost.find(results));
    let is_grave = |found: &&Measurement| {
        found.is_wild()
            || found.doubt() == Some(Doubt::Impossible)
            || headlines.contains(&Some(found))
    };
    let unsteady: Vec<_> = all.iter().filter(is_unsteady).collect();
    let many = 10 * unsteady.len() >= all.len();
    let example =
        unsteady.iter().copied().find(is_grave).or(unsteady.first().copied().filter(|_| many));
    let mut signs = throttling(results);
    signs.extend(example.map(|found| {
        let (count, all, size) = (unsteady.len(), all.len(), size_of(found));
        format!(
            "Too unsteady to use: {count} of the {all} figures, such as {} at {size}.",
            found.id
        )
    }));
    let negative = results.skipped.iter().find(|skipped| skipped.reason == NEGATIVE);
    signs.extend(negative.map(|skipped| {
        format!("{}, or a share beside it, came out negative, which is impossible.", skipped.id)
    }));
    let partly = (!signs.is_empty()).then(|| {
        format!("Part of this run was disturbed. {} Nothing is drawn from those.", signs.join(" "))
    });
    let idle = results.gpu_sharing.filter(|sharing| sharing.other_processes > 0).map(|_| {
        "Another process has the GPU open. It was idle when the run began, so the figures are used; \
         if it has worked since, measure again."
            .to_owned()
    });
    partly.into_iter().chain(idle).collect()
}

/// What stands in place of an empty list of findings, in a screened run.
pub fn no_findings(run: &Run) -> &'static str {
    let is_doubted = |id| run.results.largest(id).is_some_and(|found| !found.is_sound());
    if !run.disturbances.is_empty() || LINK_RATES.into_iter().any(is_doubted) {
        "The hardware shows no fault, but this run is too disturbed to rule out a slowdown."
    } else if run.incomplete.is_some() {
        "The hardware shows no fault, but this run stopped too early to rule out a slowdown."
    } else {
        "No findings."
    }
}

/// What the mark on a figure means, if a screened run has one.
pub fn legend(run: &Run) -> Option<&'static str> {
    let marked = run.results.measurements.iter().any(|found| !found.is_sound());
    marked.then_some(
        "? marks a figure that is noisy, throttled or disturbed. Nothing is drawn from it.",
    )
}

/// The mark that follows a figure in any view.
pub fn mark(found: &Measurement) -> &'static str {
    if found.is_sound() { "" } else { "?" }
}
