//! Advice on the memory mode of a whole batch: up, kernel and down.

use super::evidence::{beats, fastest, gains_nothing, list_of_sizes, paired, require_sound, time};
use super::piece::Advice;
use crate::report::pipeline::mode_name;
use doorbell_host::units::{bytes, figure};
use doorbell_run::figures::pipeline::{
    DEFAULT_STREAM, MANAGED_FAULTS, MANAGED_PREFETCH, PAGEABLE, PINNED, REUSE_COPIED,
    REUSE_ZEROCOPY, SIZE_PINNED, SIZE_ZEROCOPY, STREAMS, ZEROCOPY,
};
use doorbell_run::{Measurement, Results};

/// The faster of one pinned copy each way and the best number of chunks.
fn best_copy(results: &Results) -> Option<&Measurement> {
    fastest(results.find(PINNED, 1).into_iter().chain(results.sweep(STREAMS)))
}

/// `3.05 ms by pinned copies in 16 chunks`.
fn by_copies(found: &Measurement) -> String {
    let chunks = if found.size > 1 { format!(" in {} chunks", found.size) } else { String::new() };
    format!("{} by pinned copies{chunks}", time(found))
}

pub fn overlap(results: &Results) -> Option<Advice> {
    require_sound(results, &[PINNED, STREAMS, ZEROCOPY, MANAGED_FAULTS, MANAGED_PREFETCH])?;
    let (whole, chunked) = (results.find(PINNED, 1)?, fastest(results.sweep(STREAMS))?);
    let mut evidence = format!(
        "A batch in pinned memory takes {} in one piece, and {} in {} chunks.",
        time(whole),
        time(chunked),
        chunked.size
    );
    if !beats(chunked, whole) {
        return Advice::of_the_link("Keep this batch in one piece: chunks gain nothing.", evidence)
            .filter(|_| gains_nothing(chunked, whole));
    }
    for (way, trap) in [
        (PAGEABLE, "On ordinary memory the same calls take"),
        (DEFAULT_STREAM, "With a stray call on the legacy stream they take"),
    ] {
        if let Some(found) = results.find(way, chunked.size).filter(|found| beats(chunked, found)) {
            evidence += &format!(" {trap} {}.", time(found));
        }
    }
    let uncopied = [ZEROCOPY, MANAGED_FAULTS, MANAGED_PREFETCH]
        .into_iter()
        .filter_map(|way| results.find(way, 1));
    let better = fastest(uncopied.filter(|found| beats(found, chunked)));
    evidence.extend(better.map(|found| {
        format!(" With no copy call, {} is faster still, at {}.", mode_name(&found.id), time(found))
    }));
    let action = format!(
        "{} copies with the kernel: {} chunks, pinned memory, non-blocking streams.",
        if better.is_some() { "If you copy, overlap" } else { "Overlap" },
        chunked.size
    );
    Advice::of_the_link(action, evidence)
}

/// Whether zero-copy beats one copy each way on a single pass over a large batch. Three experiments
/// show it. If one is for and one against, or one is in doubt, zero-copy gets no advice.
fn require_agreement(results: &Results) -> Option<()> {
    require_sound(
        results,
        &[PINNED, STREAMS, ZEROCOPY, SIZE_ZEROCOPY, SIZE_PINNED, REUSE_ZEROCOPY, REUSE_COPIED],
    )?;
    let pairs = [
        results.find(ZEROCOPY, 1).zip(results.find(PINNED, 1)),
        paired(results, SIZE_ZEROCOPY, SIZE_PINNED).last().copied(),
        results.find(REUSE_ZEROCOPY, 1).zip(results.find(REUSE_COPIED, 1)),
    ];
    let pairs = || pairs.iter().flatten();
    // Beating chunks speaks for it too, though losing to them says nothing of one copy.
    let chunks = results.find(ZEROCOPY, 1).zip(best_copy(results));
    let disputed = pairs().chain(&chunks).any(|(zerocopy, copied)| beats(zerocopy, copied))
        && pairs().any(|(zerocopy, copied)| beats(copied, zerocopy));
    (!disputed).then_some(())
}

/// The sweep's copies are of one piece, so only the batch can show that zero-copy beats chunks.
pub fn by_size(results: &Results) -> Option<Advice> {
    require_agreement(results)?;
    let pairs = paired(results, SIZE_ZEROCOPY, SIZE_PINNED);
    let wins: Vec<_> = pairs.iter().filter(|(zerocopy, copied)| beats(zerocopy, copied)).collect();
    let cited = if wins.is_empty() { pairs.iter().collect() } else { wins.clone() };
    let cite = |(zerocopy, copied): &(&_, &Measurement)| {
        let size = bytes(copied.size);
        format!(
            "{size} takes {} by zero-copy and {} by a pinned copy each way",
            time(zerocopy),
            time(copied)
        )
    };
    let mut evidence = match cited[..] {
        [] => return None,
        [only] => format!("{}.", cite(only)),
        [first, .., last] => format!("{}; {}.", cite(first), cite(last)),
    };
    let batch = results.find(ZEROCOPY, 1).zip(best_copy(results));
    evidence.extend(batch.map(|(zerocopy, copied)| {
        format!(
            " The pipeline's batch takes {} by zero-copy and {}.",
            time(zerocopy),
            by_copies(copied)
        )
    }));
    let wins_batch = batch.is_some_and(|(zerocopy, copied)| beats(zerocopy, copied));
    let sizes = match wins.len() == pairs.len() {
        true if pairs.len() > 1 => "every size tried".into(),
        _ => list_of_sizes(wins.iter().map(|(zerocopy, _)| zerocopy.size)),
    };
    let action = if wins.is_empty() {
        if wins_batch || !pairs.iter().all(|(zerocopy, copied)| gains_nothing(zerocopy, copied)) {
            return None;
        }
        "Zero-copy gains nothing over pinned copies, even for data that is touched once.".into()
    } else if wins_batch && results.largest(STREAMS).is_some() {
        format!(
            "For data that is touched once, use zero-copy: it beats chunked copies, and one copy each way at {sizes}."
        )
    } else {
        format!(
            "If data is touched once and cannot be copied in chunks, zero-copy beats one copy each way at {sizes}."
        )
    };
    Advice::of_the_link(action, evidence)
}

pub fn by_reuse(results: &Results) -> Option<Advice> {
    require_agreement(results)?;
    let pairs = paired(results, REUSE_COPIED, REUSE_ZEROCOPY);
    let winning =
        pairs.iter().rev().take_while(|(copied, zerocopy)| beats(copied, zerocopy)).last();
    let (copied, zerocopy) = *winning.or(pairs.last())?;
    let passes = |count| if count == 1 { "1 pass".into() } else { format!("{count} passes") };
    let evidence = format!(
        "With {} over it, a batch takes {} by zero-copy, and {} with one copy each way.",
        passes(copied.size),
        time(zerocopy),
        time(copied)
    );
    let batch = results.find(ZEROCOPY, 1).zip(best_copy(results));
    let copy_wins_batch =
        batch.is_some_and(|(zerocopy, copied)| copied.seconds() < zerocopy.seconds());
    let action = match winning {
        Some(_) if copied.size <= 1 => {
            "Copy a batch this large to the device, even for one pass.".into()
        }
        Some(_) => {
            format!(
                "Copy data to the device if kernels pass over it {} times or more.",
                copied.size
            )
        }
        None if !copy_wins_batch
            && pairs.iter().all(|(copied, zerocopy)| beats(zerocopy, copied)) =>
        {
            format!("Leave data in mapped memory: a copy does not pay in {}.", passes(copied.size))
        }
        None if pairs.iter().all(|(copied, zerocopy)| gains_nothing(copied, zerocopy)) => {
            format!(
                "One copy each way gains nothing over zero-copy in up to {}.",
                passes(copied.size)
            )
        }
        None => return None,
    };
    Advice::of_the_link(action, evidence)
}

/// The better use of managed memory is held against the better use of pinned.
pub fn managed(results: &Results) -> Option<Advice> {
    require_sound(results, &[PINNED, STREAMS, MANAGED_FAULTS, MANAGED_PREFETCH])?;
    let (faults, prefetch) = (results.find(MANAGED_FAULTS, 1)?, results.find(MANAGED_PREFETCH, 1));
    let (best, copied) = (fastest(prefetch.into_iter().chain([faults]))?, best_copy(results));
    let against_copies = copied.and_then(|copied| {
        if beats(copied, best) {
            Some("Prefer pinned memory to managed memory.")
        } else if beats(best, copied) {
            Some("Managed memory is faster here than pinned copies.")
        } else {
            (gains_nothing(best, copied) && gains_nothing(copied, best))
                .then_some("Managed memory does as well here as pinned copies.")
        }
    });
    let prefetching = prefetch.and_then(|prefetch| {
        let helps =
            beats(prefetch, faults).then_some("If you use managed memory, prefetch it both ways.");
        helps
            .or(beats(faults, prefetch).then_some("If you use managed memory, do not prefetch it."))
    });
    let action: Vec<_> = against_copies.into_iter().chain(prefetching).collect();
    let mut evidence =
        format!("A batch takes {} in managed memory that is left to itself", time(faults));
    evidence.extend(prefetch.map(|found| format!(", {} with prefetches", time(found))));
    evidence.extend(copied.map(|found| format!(", and {}", by_copies(found))));
    Advice::of_the_link(action.join(" "), evidence + ".").filter(|_| !action.is_empty())
}

pub fn energy(results: &Results) -> Option<Advice> {
    let holds = results.pipeline.power.as_ref()?.holds.iter();
    if holds.clone().any(|hold| results.doubts(&hold.id)) {
        return None;
    }
    let mut costs: Vec<_> =
        holds.filter_map(|hold| Some((hold.joules_per_batch?, mode_name(&hold.id)))).collect();
    costs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let ((least, best), (most, worst)) = (*costs.first()?, *costs.last()?);
    // One hold has no spread, so modes within a tenth of the least are named with it.
    let close = costs.iter().take_while(|(joules, _)| *joules <= 1.1 * least);
    let close: Vec<_> = close.map(|(_, mode)| *mode).collect();
    if close.len() == costs.len() || least <= 0.0 {
        return None;
    }
    let evidence = format!(
        "Of the {} modes tried, a batch costs {} J with {best}, and {} J with {worst}.",
        costs.len(),
        figure(least),
        figure(most)
    );
    Advice::of_the_link(format!("For the least energy, use {}.", close.join(" or ")), evidence)
}
