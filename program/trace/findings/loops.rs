//! Tells the losses of a loop from those of start-up and exit.
//!
//! Time alone is no guide, since loading a model can take longer than using it. What counts is
//! whether a site does the same thing again, and how much of the process's work was done when it ran.

use super::ledger::{Cause, Key, Ledger, Loss};
use crate::trace::shim::protocol::role::Resource;

/// With fewer launches, a process's work is its copies.
const FEWEST_LAUNCHES: f64 = 5.0;
/// The shares of the work by which start-up is over, and from which exit begins.
const START_UP: f64 = 0.2;
const EXIT: f64 = 0.95;
/// The most launches between two calls of a site that are taken for casts, of its own and of the
/// lines beside it.
const MOST_CASTS: f64 = 16.0;
/// What follows loading with casts lasts this share of it, or has this share of its launches. Less is
/// the last word of a loop, such as a sum of its results.
const REST_IN_TIME: f64 = 0.1;
const REST_IN_LAUNCHES: f64 = 0.2;
/// What follows a burst at start-up has this many launches, and lasts this many times as long.
const AFTER_BURST_LAUNCHES: f64 = 3.0;
const AFTER_BURST_TIME: f64 = 2.0;
/// The most buffers that a site is taken to pin in one go, in a process that does nothing else.
const MOST_BUFFERS: u64 = 32;

/// `ledger` is the process's, at its end.
pub fn recurs(key: Key, loss: &Loss, ledger: &Ledger) -> bool {
    let (calls, repeats) = (loss.calls, loss.repeats >= 2);
    let is_amid = stage(loss, ledger).is_some_and(|stage| (START_UP..EXIT).contains(&stage));
    let goes_on = is_amid && !is_loading(loss, ledger);
    match key.cause {
        Cause::LegacyStream | Cause::ManagedFaults => calls >= 3,
        _ if is_warm_up(key.site, loss, ledger) => false,
        Cause::PageableUpload => calls >= 3 && (repeats || goes_on),
        Cause::PageableDownload => calls >= 3 && (repeats || is_amid),
        // No model has so many small tensors.
        Cause::SmallCopies => calls >= 2000 || calls >= 20 && (repeats || goes_on),
        Cause::SmallLaunches => calls >= 20 && !is_opening_burst(loss, ledger),
        Cause::Wait => calls >= 5 && (repeats || is_amid) && !awaits_loading(key, loss, ledger),
        // Pinned memory that is kept could still have been reused, unless it fills a cache.
        Cause::Churn(Resource::PinnedMemory) => {
            repeats || calls >= 10 && (goes_on || only_pins_in_steps(loss, ledger))
        }
        Cause::Churn(_) => repeats,
    }
}

/// Whether it filled buffers that stayed, with no more than a cast for each, and had finished before
/// the rest of the work. Its own copies and those casts are no progress.
fn is_loading(loss: &Loss, ledger: &Ledger) -> bool {
    let (first, last, end) = (loss.at_first, loss.at_last, ledger.progress);
    let steps = loss.calls.saturating_sub(1).max(1) as f64;
    let (casts, submissions) =
        (last.launches - first.launches, last.submissions - first.submissions);
    let are_casts = casts <= (submissions - casts).min(MOST_CASTS * steps);
    if loss.repeats >= 2 || !are_casts || last.frees - first.frees > steps / 2.0 {
        return false;
    }
    // What one more step has is still its own.
    let later_launches = end.launches - last.launches - (casts / steps).ceil();
    let later_submissions = end.submissions - last.submissions - (submissions / steps).ceil();
    let (time, later_time) = (loss.last - loss.first, ledger.end_of_work - loss.last);
    if later_launches < 1.0 {
        return casts == 0.0 && later_submissions >= FEWEST_LAUNCHES && later_time >= time;
    }
    casts == 0.0
        || later_time >= REST_IN_TIME * time
        || later_launches >= FEWEST_LAUNCHES.max(REST_IN_LAUNCHES * casts)
}

/// Whether these are the waits that a framework makes after each upload of a site that loads.
fn awaits_loading(key: Key, waits: &Loss, ledger: &Ledger) -> bool {
    let uploads = ledger.entries.get(&Key { cause: Cause::PageableUpload, ..key });
    uploads.is_some_and(|uploads| waits.calls <= 2 * uploads.calls && is_loading(uploads, ledger))
}

/// Whether its launches came in one go before longer work, as in initialising weights. A graph
/// saves nothing on what runs once.
fn is_opening_burst(loss: &Loss, ledger: &Ledger) -> bool {
    loss.burst.is_some_and(|burst| {
        ledger.progress.launches - burst.launches >= AFTER_BURST_LAUNCHES
            && ledger.end_of_work - burst.end >= AFTER_BURST_TIME * (burst.end - loss.first)
    })
}

/// With no work of the GPU's to go by, a loop shows in its length, or in the host's work between.
fn only_pins_in_steps(loss: &Loss, ledger: &Ledger) -> bool {
    ledger.progress.launches < FEWEST_LAUNCHES
        && ledger.progress.submissions == loss.at_first.submissions
        && (loss.calls > MOST_BUFFERS || loss.last - loss.first > 1.5 * loss.seconds)
}

/// Whether it stopped early though its line went on launching, as when cuDNN tries out algorithms.
fn is_warm_up(site: u64, loss: &Loss, ledger: &Ledger) -> bool {
    let launches_at = |site| ledger.entries.get(&Key { cause: Cause::SmallLaunches, site });
    let own = stage(loss, ledger).unwrap_or(1.0);
    let mut lines = [site].into_iter().chain(loss.released_at).filter_map(launches_at);
    own < START_UP && lines.any(|launches| stage(launches, ledger) > Some(START_UP.max(2.0 * own)))
}

/// What share of the process's work was done, on average, when its calls came. A loop that lasts the
/// whole run has a half. `None` if there was no work.
fn stage(loss: &Loss, ledger: &Ledger) -> Option<f64> {
    let (sum, total) = match ledger.progress.launches >= FEWEST_LAUNCHES {
        true => (loss.progress.launches, ledger.progress.launches),
        false => (loss.progress.submissions, ledger.progress.submissions),
    };
    (total > 0.0).then(|| sum / loss.calls as f64 / total)
}
