//! Reading a timeline: how much overlapped, how long the GPU idled, and what kept the stages apart.

use std::collections::HashMap;

use crate::figures::pipeline::FAMILY;
use crate::pipeline::{Span, Timeline, kind, rounded};

/// Less than this share is the blur of the timestamps.
const NONE: f64 = 0.05;

#[derive(Clone, Debug, PartialEq)]
pub struct Overlap {
    /// The share of the batch in which two or three of upload, kernel and download ran.
    pub overlap: f64,
    /// The share in which none did.
    pub idle: f64,
    /// Where nothing overlapped, why.
    pub cause: Option<String>,
}

impl Timeline {
    /// The length of the batch.
    pub fn total_us(&self) -> f64 {
        self.rows.iter().flat_map(|row| &row.spans).map(|span| span.end_us).fold(0.0, f64::max)
    }

    /// The name of its mode: the id without `pipeline/`.
    pub fn mode(&self) -> &str {
        FAMILY.short_name(&self.id)
    }

    fn spans(&self, host: bool) -> impl Iterator<Item = &Span> {
        self.rows.iter().filter(move |row| row.host == host).flat_map(|row| &row.spans)
    }

    pub fn measure_overlap(&self) -> Overlap {
        let mut edges = Vec::new();
        for span in self.spans(false).filter(|span| span.end_us > span.start_us.max(0.0)) {
            if let Some(stage) = kind::STAGES.iter().position(|stage| *stage == span.kind) {
                edges.extend([(span.start_us.max(0.0), stage, 1), (span.end_us, stage, -1)]);
            }
        }
        edges.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut running, mut before, mut busy, mut together) = ([0; 3], 0.0, 0.0, 0.0);
        for (time, stage, change) in edges {
            let stages = running.iter().filter(|&&count| count > 0).count();
            busy += if stages >= 1 { time - before } else { 0.0 };
            together += if stages >= 2 { time - before } else { 0.0 };
            running[stage] += change;
            before = time;
        }
        let total = self.total_us().max(f64::MIN_POSITIVE);
        let overlap = together / total;
        let cause =
            (overlap < NONE).then(|| self.cause.clone().unwrap_or_else(|| self.find_cause()));
        Overlap { overlap, idle: (1.0 - busy / total).max(0.0), cause }
    }

    /// Stores what [`Timeline::measure_overlap`] finds, for readers of the JSON.
    pub fn analysed(self) -> Self {
        let Overlap { overlap, idle, cause } = self.measure_overlap();
        Self { overlap: Some(rounded(overlap)), idle: Some(rounded(idle)), cause, ..self }
    }

    /// Why the upload of one chunk did not run beside the kernel of the chunk before it.
    fn find_cause(&self) -> String {
        let count = |wanted| self.spans(false).filter(|span| span.kind == wanted).count();
        let used_streams = self.rows.iter().filter(|row| !row.host && !row.spans.is_empty());
        let cause = if count(kind::UPLOAD) + count(kind::DOWNLOAD) == 0 {
            "There is no copy to overlap: the data moves while the kernel touches it."
        } else if count(kind::UPLOAD) <= 1 {
            "The batch is one piece: the kernel needs all of the upload, and the download all of \
             the kernel."
        } else if count(kind::LEGACY) > 0 {
            "The call on the legacy stream waits for every blocking stream, and they all wait for it."
        } else if used_streams.count() == 1 {
            "Everything is in one stream, which runs in order."
        } else if let Some(cause) = self.late_host() {
            return cause;
        } else {
            "The work was queued in time on separate streams, yet the GPU ran it in turn: the \
             streams shared a channel or an engine, or the chunks are too short to meet."
        };
        cause.into()
    }

    /// Whether most uploads were not even queued until the kernel before them had ended.
    fn late_host(&self) -> Option<String> {
        let kernels = self.spans(false).filter(|span| span.kind == kind::KERNEL);
        let ends: HashMap<_, _> = kernels.map(|span| (span.chunk, span.end_us)).collect();
        let calls = self.spans(true).filter(|span| span.kind == kind::UPLOAD);
        let late: Vec<_> = calls
            .filter_map(|call| Some(call.start_us >= *ends.get(&call.chunk.checked_sub(1)?)?))
            .collect();
        if 2 * late.iter().filter(|&&late| late).count() <= late.len() {
            return None;
        }
        let copies =
            self.spans(true).filter(|span| [kind::UPLOAD, kind::DOWNLOAD].contains(&&*span.kind));
        let share = copies.map(|span| span.end_us - span.start_us).sum::<f64>() / self.total_us();
        Some(if share > 0.5 {
            format!(
                "The host thread spent {:.0}% of the batch inside the copy calls, which block on \
                 pageable memory, so each chunk was queued only when the last had ended.",
                100.0 * share
            )
        } else {
            "The host queued each chunk only when the last had ended: the CPU sets the pace.".into()
        })
    }
}
