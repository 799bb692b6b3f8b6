//! One run of the pipeline: the modes in turns, then their energy, then the sweeps.

use std::collections::HashMap;
use std::time::Instant;

use super::predict::Stages;
use super::records::rounded;
use super::rig::{Outputs, Pace, Rig, Sample};
use super::variant::{ENTRIES, Entry, Stage, Variant, Way};
use super::{Mode, Options, Setup, Timeline, energy, modes, sweeps};
use crate::lab::{Failure, Figure, Lab, Outcome, Results, Unit};
use doorbell::driver::Attribute;

pub const BASELINE: &str = "pipeline/sync";
pub const PREDICTED: &str = "pipeline/predicted";

const STAGES: [(Stage, &str); 4] = [
    (Stage::Upload, "pipeline/stage/upload"),
    (Stage::Kernel, "pipeline/stage/kernel"),
    (Stage::Download, "pipeline/stage/download"),
    (Stage::BothWays, "pipeline/stage/both-ways"),
];
const TOUCH_BEFORE: &str = "pipeline/touch/before";
const TOUCH_AFTER: &str = "pipeline/touch/after";
const TOUCH_AFTER_PREFETCH: &str = "pipeline/touch/after-prefetch";

/// Modes that are each other's baselines are timed in turns. A group is kept once it is finished.
const GROUPS: [&[Way]; 3] = [
    &[Way::Pinned, Way::DefaultStream, Way::Streams, Way::Graph, Way::Zerocopy],
    &[Way::Sync, Way::Pageable, Way::Copier, Way::Producer],
    &[Way::Faults, Way::Prefetch],
];

pub struct Session<'a> {
    pub rig: Rig,
    pub outputs: Outputs,
    pub options: &'a Options,
    /// The zero of the timelines' and the power trace's clock.
    pub epoch: Instant,
}

/// A sample, with the CPU's time to submit it.
pub type Samples = HashMap<(&'static str, u64), Vec<(Sample, f64)>>;

/// Runs the modes, and shows `finished` the results whenever a part is done.
pub fn run(lab: &mut Lab<'_>, options: &Options, finished: &dyn Fn(&Results)) -> Outcome {
    let _current = lab.gpu.make_current()?;
    lab.announce("pipeline: making the input")?;
    let (rig, outputs) = Rig::new(lab, options)?;
    lab.results.pipeline.pipeline = Some(Setup {
        size: rig.size() as u64,
        streams: rig.streams.len(),
        work: rig.job.work,
        kernel: options.kernel.as_ref().map(|(_, file)| file.clone()),
    });
    let mut session = Session { rig, outputs, options, epoch: Instant::now() };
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
        for (variant, _) in once.into_iter().filter(|(variant, _)| lab.settings.wants(variant.id)) {
            let sample = session.once(variant)?;
            lab.results.pipeline.timelines.push(session.timeline(variant, sample)?.analysed());
        }
        lab.results.pipeline.timelines.sort_by_key(|timeline| rank(&timeline.id));
        session.predict(lab, &samples)?;
        record_touches(lab, &samples);
        working.extend(entries);
        finished(&lab.results);
    }
    working.sort_by_key(|entry| rank(entry.id));
    energy::hold_each(&mut session, lab, &working)?;
    finished(&lab.results);
    let swept = sweeps::small_chunks(&mut session, lab);
    lab.or_skip(&sweeps::GRAPH_IDS, swept)?;
    finished(&lab.results);
    sweeps::sizes_and_reuse(&mut session, lab)
}

/// The place of a mode in the comparison.
fn rank(id: &str) -> Option<usize> {
    ENTRIES.iter().position(|entry| entry.id == id)
}

impl Session<'_> {
    pub fn variant(&self, entry: &Entry) -> Variant {
        Variant::new(entry.id, entry.way, self.rig.size(), self.options.most_chunks())
    }

    pub fn ms(&self, time: Instant) -> f64 {
        rounded((time - self.epoch).as_secs_f64() * 1e3)
    }

    /// Tries each wanted mode once, and lists those that this machine cannot run as skipped.
    fn those_that_run(&mut self, lab: &mut Lab<'_>, ways: &[Way]) -> Outcome<Vec<Entry>> {
        let mut working = Vec::new();
        for entry in ENTRIES.iter().filter(|entry| ways.contains(&entry.way)) {
            let mut ids = vec![entry.id];
            ids.extend(touch_ids(entry.way));
            if self.options.includes(entry.mode) && lab.wants(entry.id) {
                lab.announce(entry.id)?;
                let variant = self.variant(entry);
                let tried = self.once(variant).map_err(|failure| match failure {
                    Failure::Check(what) => Failure::Check(format!("{}: {what}", entry.id)),
                    other => other,
                });
                working.extend(lab.or_skip(&ids, tried)?.map(|_| *entry));
            }
        }
        Ok(working)
    }

    fn once(&mut self, variant: Variant) -> Outcome<Sample> {
        modes::run(&self.rig, &mut self.outputs, variant, Pace::ONCE)
    }

    /// The timeline of the recorded batch that has just run.
    fn timeline(&self, variant: Variant, sample: Sample) -> Outcome<Timeline> {
        Ok(Timeline {
            id: variant.id.trim_end_matches("/recorded").into(),
            chunks: variant.chunks as u64,
            start_ms: self.ms(sample.start),
            rows: self.rig.tape.rows()?,
            ..Timeline::default()
        })
    }

    /// The numbers of chunks that are predicted.
    fn predicted_chunks(&self) -> Vec<usize> {
        let mut all = Vec::from_iter(self.options.includes(Mode::Pinned).then_some(1));
        all.extend(self.options.chunks.iter().filter(|_| self.options.includes(Mode::Streams)));
        all.extend(self.options.includes(Mode::Graph).then(|| self.options.most_chunks()));
        sorted(all)
    }

    fn stages(&self) -> Vec<(Variant, Figure)> {
        let size = self.rig.size();
        let at = |chunks| {
            STAGES.map(|(stage, id)| Variant::new(id, Way::Alone(stage), size, chunks).by_chunks())
        };
        self.predicted_chunks().into_iter().flat_map(at).collect()
    }

    /// A mode at each of its numbers of chunks, and at the largest with recording on as well.
    fn variants(&self, entry: &Entry) -> Vec<(Variant, Figure)> {
        let largest = self.variant(entry);
        let counts = match entry.way {
            Way::Streams => sorted(self.options.chunks.clone()),
            _ => vec![largest.chunks],
        };
        let plain = counts.into_iter().map(|chunks| Variant { chunks, ..largest });
        let recorded = Variant { id: entry.recorded_id, recorded: true, ..largest };
        plain.chain([recorded]).map(Variant::by_chunks).collect()
    }

    /// Times the variants in turns. Of a recorded one it keeps the timeline of the median batch.
    pub fn compare(
        &mut self,
        lab: &mut Lab<'_>,
        variants: &[(Variant, Figure)],
    ) -> Outcome<Samples> {
        const MOST_TIMELINES: usize = 31;
        let (mut samples, mut timelines) = (Samples::new(), HashMap::<_, Vec<Timeline>>::new());
        let keyed: Vec<_> = variants.iter().map(|&pair| (pair, pair.1)).collect();
        let compared = lab.compare(&keyed, |(variant, figure)| {
            let sample = self.once(variant)?;
            // The first of each is the warm-up, which only makes the entry.
            samples
                .entry((figure.id, figure.size))
                .and_modify(|all| all.push((sample, self.rig.tape.submit_seconds())))
                .or_default();
            let kept = timelines.entry(variant.id).or_default();
            if variant.recorded && kept.len() < MOST_TIMELINES {
                kept.push(self.timeline(variant, sample)?);
            }
            Ok(sample.seconds)
        });
        let records = &mut lab.results.pipeline;
        for mut batches in timelines.into_values().filter(|batches| batches.len() > 1) {
            batches.remove(0);
            batches.sort_by(|a, b| a.total_us().total_cmp(&b.total_us()));
            records.timelines.push(batches.swap_remove(batches.len() / 2).analysed());
        }
        compared.map(|()| samples)
    }

    /// One prediction from each round of the stages' samples, so that it has a spread too.
    fn predict(&self, lab: &mut Lab<'_>, samples: &Samples) -> Outcome {
        let engines = lab.gpu.device().attribute(Attribute::ASYNC_ENGINE_COUNT)? as u32;
        for chunks in self.predicted_chunks() {
            let predict = |round: usize| {
                let [upload, kernel, download, both_ways] = STAGES
                    .map(|(_, id)| Some(samples.get(&(id, chunks as u64))?.get(round)?.0.seconds));
                let stages = Stages {
                    upload: upload?,
                    kernel: kernel?,
                    download: download?,
                    both_ways: both_ways?,
                };
                Some(stages.predict(chunks, self.rig.streams.len(), engines))
            };
            let seconds: Vec<_> = (0..).map_while(predict).collect();
            lab.record(Figure::count(PREDICTED, chunks, Unit::Ms), &seconds);
        }
        Ok(())
    }
}

/// The ids that are measured along with a mode's own.
fn touch_ids(way: Way) -> &'static [&'static str] {
    match way {
        Way::Faults => &[TOUCH_BEFORE, TOUCH_AFTER],
        Way::Prefetch => &[TOUCH_AFTER_PREFETCH],
        _ => &[],
    }
}

fn record_touches(lab: &mut Lab<'_>, samples: &Samples) {
    let (faults, prefetch) = ("pipeline/managed/faults", "pipeline/managed/prefetch");
    for (id, mode, which) in
        [(TOUCH_BEFORE, faults, 0), (TOUCH_AFTER, faults, 1), (TOUCH_AFTER_PREFETCH, prefetch, 1)]
    {
        let all = samples.get(&(mode, 1)).into_iter().flatten();
        let seconds: Vec<_> = all.filter_map(|(sample, _)| Some(sample.touches?[which])).collect();
        lab.record(Figure::count(id, 1, Unit::Ms), &seconds);
    }
}

fn sorted(mut counts: Vec<usize>) -> Vec<usize> {
    counts.sort_unstable();
    counts.dedup();
    counts
}
