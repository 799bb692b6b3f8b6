//! Where does one mode overtake another: by the size of a chunk, the size of a batch, or reuse?

use super::session::Session;
use super::variant::{Variant, Way};
use super::{Mode, WORD};
use crate::lab::{Figure, Lab, Outcome, Unit};
use doorbell_host::units::{KIB, MIB};

const ITERATION: [(&str, Way); 2] =
    [("pipeline/iteration/streams", Way::Streams), ("pipeline/iteration/graph", Way::Graph)];
const SUBMIT: [&str; 2] = ["pipeline/submit/streams", "pipeline/submit/graph"];
pub const GRAPH_IDS: [&str; 4] = [ITERATION[0].0, ITERATION[1].0, SUBMIT[0], SUBMIT[1]];

const SIZE: [(&str, Way); 3] = [
    ("pipeline/size/sync", Way::Sync),
    ("pipeline/size/pinned", Way::Pinned),
    ("pipeline/size/zerocopy", Way::Zerocopy),
];
const REUSE: [(&str, Way); 2] =
    [("pipeline/reuse/zerocopy", Way::Zerocopy), ("pipeline/reuse/copied", Way::Pinned)];

/// The same calls, made one by one or replayed. The smaller the chunks, the more the calls weigh.
pub fn small_chunks(session: &mut Session<'_>, lab: &mut Lab<'_>) -> Outcome {
    if !session.options.includes(Mode::Graph) {
        return Ok(());
    }
    let chunks = session.options.most_chunks();
    let largest = session.rig.size() / WORD / chunks * WORD;
    let smaller = lab.sweep(&[4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB, MIB], &[16 * KIB, 256 * KIB]);
    for chunk in smaller.into_iter().filter(|&chunk| chunk < largest).chain([largest]) {
        let variants = ITERATION.map(|(id, way)| {
            (Variant::new(id, way, chunk * chunks, chunks), Figure::bytes(id, chunk, Unit::Us))
        });
        let samples = session.compare(lab, &variants)?;
        for ((id, _), submit) in ITERATION.into_iter().zip(SUBMIT) {
            let all = samples.get(&(id, chunk as u64)).into_iter().flatten();
            let seconds: Vec<_> = all.map(|(_, submit)| *submit).collect();
            lab.record(Figure::bytes(submit, chunk, Unit::Us), &seconds);
        }
    }
    Ok(())
}

/// Zero-copy against copying. The built-in kernel does its least work here, since a heavy one
/// would hide the link.
pub fn sizes_and_reuse(session: &mut Session<'_>, lab: &mut Lab<'_>) -> Outcome {
    let wanted = SIZE.iter().chain(&REUSE).any(|(id, _)| lab.wants(id));
    if !wanted || !session.options.includes(Mode::Zerocopy) {
        return Ok(());
    }
    if session.rig.job.is_built_in() {
        session.rig.set_work(0)?;
    }
    let whole = session.rig.size();
    let smaller = lab.sweep(&[4 * KIB, 64 * KIB, MIB, 16 * MIB], &[4 * KIB, MIB]);
    let largest = if lab.settings.brief { whole.min(16 * MIB) } else { whole };
    for size in smaller.into_iter().filter(|&size| size < largest).chain([largest]) {
        let variants = SIZE
            .map(|(id, way)| (Variant::new(id, way, size, 1), Figure::bytes(id, size, Unit::Us)));
        session.compare(lab, &variants)?;
    }
    for passes in lab.sweep(&[1, 2, 4, 8, 16], &[1, 2, 8]) {
        let variants = REUSE.map(|(id, way)| {
            let variant = Variant { passes, ..Variant::new(id, way, whole, 1) };
            (variant, Figure::count(id, passes, Unit::Ms))
        });
        session.compare(lab, &variants)?;
    }
    Ok(())
}
