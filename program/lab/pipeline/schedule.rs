//! One run of the pipeline: the modes in turns, then their energy, then the sweeps.

use std::time::Instant;

use super::options::Options;
use super::session::{Session, record_touches};
use super::variant::{ENTRIES, Way};
use super::workload::Workload;
use super::{energy, sweeps};
use crate::lab::failure::Outcome;
use crate::lab::harness::Lab;
use doorbell_run::Results;
use doorbell_run::pipeline::Setup;

/// Modes that are each other's baselines are timed in turns. A group is kept once it is finished.
const GROUPS: [&[Way]; 3] = [
    &[Way::Pinned, Way::DefaultStream, Way::Streams, Way::Graph, Way::Zerocopy],
    &[Way::Sync, Way::Pageable, Way::Copier, Way::Producer],
    &[Way::Faults, Way::Prefetch],
];

/// Runs the modes, and shows `finished` the results whenever a part is done.
pub fn run(lab: &mut Lab<'_>, options: &Options, finished: &dyn Fn(&Results)) -> Outcome {
    let _current = lab.gpu.make_current()?;
    lab.announce("pipeline: making the input")?;
    let (workload, outputs) = Workload::new(lab, options)?;
    lab.results.pipeline.pipeline = Some(Setup {
        size: workload.size() as u64,
        streams: workload.streams.len(),
        work: workload.job.work,
        kernel: options.kernel.as_ref().map(|(_, file)| file.clone()),
    });
    let mut session = Session { workload, outputs, options, epoch: Instant::now() };
    let mut working = Vec::new();
    for (index, ways) in GROUPS.into_iter().enumerate() {
        let entries = session.those_that_run(lab, ways)?;
        let mut variants = if index == 0 { session.stages() } else { Vec::new() };
        variants.extend(entries.iter().flat_map(|entry| session.variants(entry)));
        // A short run records the slow modes once, and so has no figure for what that costs them.
        let is_short = lab.settings.brief && index > 0;
        let once: Vec<_> =
            variants.extract_if(.., |(variant, _)| is_short && variant.recorded).collect();
        let samples = session.compare(lab, &variants)?;
        for (variant, _) in
            once.into_iter().filter(|(variant, _)| lab.settings.wants(variant.timed_as()))
        {
            let timing = session.once(variant)?;
            lab.results.pipeline.timelines.push(session.timeline(variant, timing)?);
        }
        lab.results.pipeline.timelines.sort_by_key(|timeline| rank(&timeline.id));
        session.predict(lab, &samples)?;
        record_touches(lab, &samples);
        working.extend(entries);
        finished(&lab.results);
    }
    working.sort_by_key(|entry| rank(entry.figure.id));
    energy::hold_each(&mut session, lab, &working)?;
    finished(&lab.results);
    let swept = sweeps::small_chunks(&mut session, lab);
    lab.or_skip(&sweeps::GRAPH_FIGURES, swept)?;
    finished(&lab.results);
    sweeps::sizes_and_reuse(&mut session, lab)
}

/// The place of a mode in the comparison.
fn rank(id: &str) -> Option<usize> {
    ENTRIES.iter().position(|entry| entry.figure.id == id)
}
