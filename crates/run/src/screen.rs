//! What every view does first: it warns of a disturbed run, and takes out whatever was concluded
//! from a figure that is in doubt. The run file itself loses nothing.

use std::collections::HashSet;

use crate::declare::Figure;
use crate::doubt::Doubt;
use crate::figures::staging;
use crate::headline::Headline;
use crate::results::{Measurement, Results, Sharing};
use crate::run::Run;
use crate::withhold::NEGATIVE;
use doorbell_machine::diagnosis::Diagnosis;

/// The copies that the diagnosis holds against the link.
pub const LINK_RATES: [Figure; 2] = [staging::UPLOAD_PINNED, staging::DOWNLOAD_PINNED];

impl Run {
    /// The run as it is shown, with its `disturbances` filled in.
    pub fn screened(&self) -> Self {
        let mut run = self.clone();
        run.results.gpu_sharing = run.results.gpu_sharing.or(sharing_by_diagnosis(&run));
        let results = &mut run.results;
        let signs = results.disturbances();
        results
            .measurements
            .iter_mut()
            .for_each(|found| found.in_disturbed_run = !signs.is_empty());
        results.withhold_derived();
        if let Some(mut power) = results.pipeline.power.take() {
            for hold in power.holds.iter_mut().filter(|hold| results.doubts(&hold.id)) {
                hold.joules_per_batch = None;
            }
            results.pipeline.power = Some(power);
        }
        run.diagnosis.iter_mut().for_each(Diagnosis::restate_integrated);
        let is_doubted = |figure| results.largest(figure).is_some_and(|found| !found.is_sound());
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
}

/// A run with no `gpu_sharing` tells of other processes only here, and not whether they were busy.
fn sharing_by_diagnosis(run: &Run) -> Option<Sharing> {
    let diagnosis = run.diagnosis.as_ref()?;
    let facts = diagnosis.facts.iter().map(|fact| &fact.id);
    let mut ids = facts.chain(diagnosis.findings.iter().map(|finding| &finding.id));
    ids.any(|id| id == "other-processes").then_some(Sharing { other_processes: 1, busy: true })
}

fn throttling(results: &Results) -> Vec<String> {
    let causes = || results.measurements.iter().filter_map(|found| found.throttled_by.as_deref());
    let mut seen = HashSet::new();
    let sentence = |cause| {
        let (count, all) =
            (causes().filter(|&other| other == cause).count(), results.measurements.len());
        format!("The GPU was throttled by {cause} during {count} of the {all} figures.")
    };
    causes().filter(|&cause| seen.insert(cause)).take(3).map(sentence).collect()
}

/// What is wrong with parts of a run. A few noisy figures are normal, and are only marked.
fn partial_warnings(results: &Results) -> Vec<String> {
    let all = &results.measurements;
    let is_unsteady =
        |found: &&Measurement| matches!(found.doubt(), Some(Doubt::Noisy | Doubt::Impossible));
    let headlines = Headline::ALL.map(|headline| headline.find(results));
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
        let (count, all, size) = (unsteady.len(), all.len(), found.size_text());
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
