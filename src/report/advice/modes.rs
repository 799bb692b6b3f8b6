//! Advice on the memory mode of a whole batch: up, kernel and down.

use super::{Advice, beats, paired, time};
use crate::lab::{Measurement, Results};
use crate::report::pipeline::mode_name;
use crate::units::{bytes, figure};

pub fn overlap(results: &Results) -> Option<Advice> {
    let whole = results.find("pipeline/pinned", 1)?;
    let chunked =
        results.sweep("pipeline/streams").min_by(|a, b| a.seconds().total_cmp(&b.seconds()))?;
    let mut evidence = format!(
        "A batch in pinned memory takes {} in one piece, and {} in {} chunks.",
        time(whole),
        time(chunked),
        chunked.size
    );
    if !beats(chunked, whole) {
        return Advice::of_the_link("Keep this batch in one piece: chunks gain nothing.", evidence);
    }
    for (id, trap) in [
        ("pipeline/pageable", "On ordinary memory the same calls take"),
        ("pipeline/default-stream", "With a stray call on the legacy stream they take"),
    ] {
        if let Some(found) = results.largest(id).filter(|found| beats(chunked, found)) {
            evidence += &format!(" {trap} {}.", time(found));
        }
    }
    let action = format!(
        "Overlap copies with the kernel: {} chunks, pinned memory, non-blocking streams.",
        chunked.size
    );
    Advice::of_the_link(action, evidence)
}

pub fn by_size(results: &Results) -> Option<Advice> {
    let pairs = paired(results, "pipeline/size/zerocopy", "pipeline/size/pinned");
    let winning = pairs.iter().take_while(|(zerocopy, copied)| beats(zerocopy, copied)).count();
    let (first, last) = (pairs.first()?, pairs.last()?);
    let cite = |(zerocopy, copied): &(&_, &Measurement)| {
        let size = bytes(copied.size);
        format!(
            "{size} takes {} by zero-copy and {} by a pinned copy each way",
            time(zerocopy),
            time(copied)
        )
    };
    let evidence = match pairs.len() {
        1 => format!("{}.", cite(first)),
        _ => format!("{}; {}.", cite(first), cite(last)),
    };
    let action = match winning {
        0 if beats(last.0, last.1) => {
            format!("For data that is touched once, zero-copy wins at {}.", bytes(last.0.size))
        }
        0 => {
            "Zero-copy gains nothing over pinned copies, even for data that is touched once.".into()
        }
        _ => format!(
            "For data that is touched once, use zero-copy: it wins {}up to {}.",
            if winning == pairs.len() { "at every size tried, " } else { "" },
            bytes(pairs[winning - 1].0.size)
        ),
    };
    Advice::of_the_link(action, evidence)
}

pub fn by_reuse(results: &Results) -> Option<Advice> {
    let pairs = paired(results, "pipeline/reuse/copied", "pipeline/reuse/zerocopy");
    let winning =
        pairs.iter().rev().take_while(|(copied, zerocopy)| beats(copied, zerocopy)).last();
    let (copied, zerocopy) = *pairs.last()?;
    let evidence = format!(
        "{} passes over a batch take {} by zero-copy, and {} with one copy each way.",
        copied.size,
        time(zerocopy),
        time(copied)
    );
    let action = match winning {
        Some((first, _)) if first.size <= 1 => "Copy data to the device, even for one pass.".into(),
        Some((first, _)) => {
            format!("Copy data to the device if kernels pass over it {} times or more.", first.size)
        }
        None => {
            format!("Leave data in mapped memory: a copy does not pay in {} passes.", copied.size)
        }
    };
    Advice::of_the_link(action, evidence)
}

pub fn managed(results: &Results) -> Option<Advice> {
    let faults = results.find("pipeline/managed/faults", 1)?;
    let pinned = results.find("pipeline/pinned", 1);
    let prefetch = results.find("pipeline/managed/prefetch", 1);
    let action = match (prefetch, pinned) {
        (Some(prefetch), _) if beats(prefetch, faults) => "Prefetch managed memory, both ways.",
        (_, Some(pinned)) if beats(pinned, faults) => "Prefer pinned memory to managed memory.",
        (_, Some(_)) => "Managed memory does as well here as pinned copies.",
        (_, None) => return None,
    };
    let mut evidence =
        format!("A batch takes {} in managed memory that is left to itself", time(faults));
    evidence.extend(prefetch.map(|found| format!(", {} with prefetches", time(found))));
    evidence.extend(pinned.map(|found| format!(", and {} by pinned copies", time(found))));
    Advice::of_the_link(action, evidence + ".")
}

pub fn energy(results: &Results) -> Option<Advice> {
    let holds = results.pipeline.power.as_ref()?.holds.iter();
    let mut costs: Vec<_> =
        holds.filter_map(|hold| Some((hold.joules_per_batch?, mode_name(&hold.id)))).collect();
    costs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let ((least, best), (most, worst)) = (*costs.first()?, *costs.last()?);
    // One hold has no spread, so modes within a tenth of the least are named with it.
    let close = costs.iter().take_while(|(joules, _)| *joules <= 1.1 * least);
    let close: Vec<_> = close.map(|(_, mode)| *mode).collect();
    if close.len() == costs.len() {
        return None;
    }
    let evidence = format!(
        "A batch costs {} J with {best}, and {} J with {worst}.",
        figure(least),
        figure(most)
    );
    Advice::of_the_link(format!("For the least energy, use {}.", close.join(" or ")), evidence)
}
