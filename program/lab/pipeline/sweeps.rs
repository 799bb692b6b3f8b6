//! Where does one mode overtake another: by the size of a chunk, the size of a batch, or reuse?

use super::job::WORD;
use super::options::Mode;
use super::session::Session;
use super::variant::{Variant, Way};
use crate::lab::failure::Outcome;
use crate::lab::harness::Lab;
use doorbell_host::units::{KIB, MIB};
use doorbell_run::Figure;
use doorbell_run::figures::pipeline::{
    ITERATION_GRAPH, ITERATION_STREAMS, REUSE_COPIED, REUSE_ZEROCOPY, SIZE_PINNED, SIZE_SYNC,
    SIZE_ZEROCOPY, SUBMIT_GRAPH, SUBMIT_STREAMS,
};

/// A way, with the figures of a whole batch and of submitting it.
const ITERATION: [(Way, Figure, Figure); 2] = [
    (Way::Streams, ITERATION_STREAMS, SUBMIT_STREAMS),
    (Way::Graph, ITERATION_GRAPH, SUBMIT_GRAPH),
];
pub const GRAPH_FIGURES: [Figure; 4] =
    [ITERATION_STREAMS, ITERATION_GRAPH, SUBMIT_STREAMS, SUBMIT_GRAPH];

const SIZE: [(Figure, Way); 3] =
    [(SIZE_SYNC, Way::Sync), (SIZE_PINNED, Way::Pinned), (SIZE_ZEROCOPY, Way::Zerocopy)];
const REUSE: [(Figure, Way); 2] = [(REUSE_ZEROCOPY, Way::Zerocopy), (REUSE_COPIED, Way::Pinned)];

/// The same calls, made one by one or replayed. The smaller the chunks, the more the calls weigh.
pub fn small_chunks(session: &mut Session<'_>, lab: &mut Lab<'_>) -> Outcome {
    if !session.options.includes(Mode::Graph) {
        return Ok(());
    }
    let chunks = session.options.most_chunks();
    let largest = session.workload.size() / WORD / chunks * WORD;
    let smaller = lab.sweep(&[4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB, MIB], &[16 * KIB, 256 * KIB]);
    for chunk in smaller.into_iter().filter(|&chunk| chunk < largest).chain([largest]) {
        let variants = ITERATION.map(|(way, figure, _)| {
            (Variant::new(figure, way, chunk * chunks, chunks), figure.at(chunk))
        });
        let samples = session.compare(lab, &variants)?;
        for (_, figure, submit) in ITERATION {
            let all = samples.get(&figure.at(chunk)).into_iter().flatten();
            let seconds: Vec<_> = all.map(|(_, submit)| *submit).collect();
            lab.record(submit.at(chunk), &seconds);
        }
    }
    Ok(())
}

/// Zero-copy against copying. The built-in kernel does its least work here, since a heavy one
/// would hide the link.
pub fn sizes_and_reuse(session: &mut Session<'_>, lab: &mut Lab<'_>) -> Outcome {
    let wanted = SIZE.iter().chain(&REUSE).any(|&(figure, _)| lab.wants(figure));
    if !wanted || !session.options.includes(Mode::Zerocopy) {
        return Ok(());
    }
    if session.workload.job.is_built_in() {
        session.workload.set_work(0)?;
    }
    let whole = session.workload.size();
    let smaller = lab.sweep(&[4 * KIB, 64 * KIB, MIB, 16 * MIB], &[4 * KIB, MIB]);
    let largest = if lab.settings.brief { whole.min(16 * MIB) } else { whole };
    for size in smaller.into_iter().filter(|&size| size < largest).chain([largest]) {
        let variants =
            SIZE.map(|(figure, way)| (Variant::new(figure, way, size, 1), figure.at(size)));
        session.compare(lab, &variants)?;
    }
    for passes in lab.sweep(&[1, 2, 4, 8, 16], &[1, 2, 8]) {
        let variants = REUSE.map(|(figure, way)| {
            let variant = Variant { passes, ..Variant::new(figure, way, whole, 1) };
            (variant, figure.at(passes))
        });
        session.compare(lab, &variants)?;
    }
    Ok(())
}
