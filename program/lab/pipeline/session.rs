//! Timing the modes of one workload in turns, and what is kept of their batches.

use std::collections::HashMap;
use std::time::Instant;

use super::modes;
use super::options::{Mode, Options};
use super::predict::Stages;
use super::variant::{ENTRIES, Entry, Stage, Variant, Way};
use super::workload::{Outputs, Pace, Timing, Touches, Workload};
use crate::lab::failure::{Failure, Outcome};
use crate::lab::harness::Lab;
use doorbell::driver::Attribute;
use doorbell_run::figures::pipeline::{
    MANAGED_FAULTS, MANAGED_PREFETCH, PREDICTED, STAGE_BOTH_WAYS, STAGE_DOWNLOAD, STAGE_KERNEL,
    STAGE_UPLOAD, TOUCH_AFTER, TOUCH_AFTER_PREFETCH, TOUCH_BEFORE,
};
use doorbell_run::pipeline::{Timeline, rounded};
use doorbell_run::{Figure, Point};

const STAGES: [(Stage, Figure); 4] = [
    (Stage::Upload, STAGE_UPLOAD),
    (Stage::Kernel, STAGE_KERNEL),
    (Stage::Download, STAGE_DOWNLOAD),
    (Stage::BothWays, STAGE_BOTH_WAYS),
];

pub struct Session<'a> {
    pub workload: Workload,
    pub outputs: Outputs,
    pub options: &'a Options,
    /// The zero of the timelines' and the power trace's clock.
    pub epoch: Instant,
}

/// A timing, with the CPU's time to submit it.
pub type Timings = HashMap<Point, Vec<(Timing, f64)>>;

impl Session<'_> {
    pub fn variant(&self, entry: &Entry) -> Variant {
        Variant::new(entry.figure, entry.way, self.workload.size(), self.options.most_chunks())
    }

    pub fn ms(&self, time: Instant) -> f64 {
        rounded((time - self.epoch).as_secs_f64() * 1e3)
    }

    /// Tries each wanted mode once, and lists those that this machine cannot run as skipped.
    pub fn those_that_run(&mut self, lab: &mut Lab<'_>, ways: &[Way]) -> Outcome<Vec<Entry>> {
        let mut working = Vec::new();
        for entry in ENTRIES.iter().filter(|entry| ways.contains(&entry.way)) {
            let mut figures = vec![entry.figure];
            figures.extend(touch_figures(entry.way));
            if self.options.includes(entry.mode) && lab.wants(entry.figure) {
                lab.announce(entry.figure.id)?;
                let variant = self.variant(entry);
                let tried = self.once(variant).map_err(|failure| match failure {
                    Failure::Check(what) => Failure::Check(format!("{}: {what}", entry.figure)),
                    other => other,
                });
                working.extend(lab.or_skip(&figures, tried)?.map(|_| *entry));
            }
        }
        Ok(working)
    }

    pub fn once(&mut self, variant: Variant) -> Outcome<Timing> {
        modes::run(&self.workload, &mut self.outputs, variant, Pace::ONCE)
    }

    /// The timeline of the recorded batch that has just run.
    pub fn timeline(&self, variant: Variant, timing: Timing) -> Outcome<Timeline> {
        Ok(Timeline {
            id: variant.figure.id.into(),
            chunks: variant.chunks as u64,
            start_ms: self.ms(timing.start),
            rows: self.workload.recorder.rows()?,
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

    pub fn stages(&self) -> Vec<(Variant, Point)> {
        let size = self.workload.size();
        let at = |chunks| {
            STAGES.map(|(stage, figure)| {
                Variant::new(figure, Way::Alone(stage), size, chunks).by_chunks()
            })
        };
        self.predicted_chunks().into_iter().flat_map(at).collect()
    }

    /// A mode at each of its numbers of chunks, and at the largest with recording on as well.
    pub fn variants(&self, entry: &Entry) -> Vec<(Variant, Point)> {
        let largest = self.variant(entry);
        let counts = match entry.way {
            Way::Streams => sorted(self.options.chunks.clone()),
            Way::Copier => sorted(vec![1, largest.chunks]),
            _ => vec![largest.chunks],
        };
        let plain = counts.into_iter().map(|chunks| Variant { chunks, ..largest });
        let recorded = Variant { recorded: true, ..largest };
        plain.chain([recorded]).map(Variant::by_chunks).collect()
    }

    /// Times the variants in turns. Of a recorded one it keeps the timeline of the median batch.
    pub fn compare(
        &mut self,
        lab: &mut Lab<'_>,
        variants: &[(Variant, Point)],
    ) -> Outcome<Timings> {
        const MOST_TIMELINES: usize = 31;
        let (mut samples, mut timelines) = (Timings::new(), HashMap::<_, Vec<Timeline>>::new());
        let keyed: Vec<_> = variants.iter().map(|&pair| (pair, pair.1)).collect();
        let compared = lab.compare(&keyed, |(variant, point)| {
            let timing = self.once(variant)?;
            // The first of each is the warm-up, which only makes the entry.
            samples
                .entry(point)
                .and_modify(|all| all.push((timing, self.workload.recorder.submit_seconds())))
                .or_default();
            let kept = timelines.entry(variant.timed_as()).or_default();
            if variant.recorded && kept.len() < MOST_TIMELINES {
                kept.push(self.timeline(variant, timing)?);
            }
            Ok(timing.seconds)
        });
        let records = &mut lab.results.pipeline;
        for mut batches in timelines.into_values().filter(|batches| batches.len() > 1) {
            batches.remove(0);
            batches.sort_by(|a, b| a.total_us().total_cmp(&b.total_us()));
            records.timelines.push(batches.swap_remove(batches.len() / 2));
        }
        compared.map(|()| samples)
    }

    /// One prediction from each round of the stages' samples, so that it has a spread too.
    pub fn predict(&self, lab: &mut Lab<'_>, samples: &Timings) -> Outcome {
        let engines = lab.gpu.device().attribute(Attribute::ASYNC_ENGINE_COUNT)? as u32;
        for chunks in self.predicted_chunks() {
            let predict = |round: usize| {
                let seconds =
                    |stage: Figure| Some(samples.get(&stage.at(chunks))?.get(round)?.0.seconds);
                let stages = Stages {
                    upload: seconds(STAGE_UPLOAD)?,
                    kernel: seconds(STAGE_KERNEL)?,
                    download: seconds(STAGE_DOWNLOAD)?,
                    both_ways: seconds(STAGE_BOTH_WAYS)?,
                };
                Some(stages.predict(chunks, self.workload.streams.len(), engines))
            };
            let seconds: Vec<_> = (0..).map_while(predict).collect();
            lab.record(PREDICTED.at(chunks), &seconds);
        }
        Ok(())
    }
}

/// The figures that are measured along with a mode's own.
fn touch_figures(way: Way) -> &'static [Figure] {
    match way {
        Way::Faults => &[TOUCH_BEFORE, TOUCH_AFTER],
        Way::Prefetch => &[TOUCH_AFTER_PREFETCH],
        _ => &[],
    }
}

pub fn record_touches(lab: &mut Lab<'_>, samples: &Timings) {
    let mut record = |figure: Figure, mode: Figure, which: fn(Touches) -> f64| {
        let all = samples.get(&mode.at(1)).into_iter().flatten();
        lab.record(
            figure.at(1),
            &Vec::from_iter(all.filter_map(|(timing, _)| timing.touches.map(which))),
        );
    };
    record(TOUCH_BEFORE, MANAGED_FAULTS, |touches| touches.before);
    record(TOUCH_AFTER, MANAGED_FAULTS, |touches| touches.after);
    record(TOUCH_AFTER_PREFETCH, MANAGED_PREFETCH, |touches| touches.after);
}

fn sorted(mut counts: Vec<usize>) -> Vec<usize> {
    counts.sort_unstable();
    counts.dedup();
    counts
}
