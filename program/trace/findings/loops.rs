//! Tells the losses of a loop from those of start-up and exit.
//!
//! Time is no guide, since loading a model can take longer than using it. What counts is whether a
//! site does the same thing again, and how much of the process's work was done when it ran.

use super::ledger::{Cause, Key, Ledger, Loss};
use crate::trace::shim::protocol::role::Resource;

/// With fewer launches, a process's work is its copies.
const FEWEST_LAUNCHES: f64 = 5.0;
/// The shares of the work by which start-up is over, and from which exit begins.
const START_UP: f64 = 0.2;
const EXIT: f64 = 0.95;

/// `ledger` is the process's, at its end.
pub fn recurs(key: Key, loss: &Loss, ledger: &Ledger) -> bool {
    let (calls, repeats) = (loss.calls, loss.repeats >= 2);
    let is_amid = stage(loss, ledger).is_none_or(|stage| (START_UP..EXIT).contains(&stage));
    match key.cause {
        Cause::LegacyStream | Cause::ManagedFaults => calls >= 3,
        _ if is_warm_up(key.site, loss, ledger) => false,
        Cause::PageableUpload | Cause::PageableDownload => calls >= 3 && (repeats || is_amid),
        // No model has so many small tensors.
        Cause::SmallCopies => calls >= 2000 || calls >= 20 && (repeats || is_amid),
        Cause::SmallLaunches => calls >= 20,
        Cause::Wait => calls >= 5 && (repeats || is_amid),
        // Pinned memory that is kept could still have been reused, unless it fills a cache.
        Cause::Churn(Resource::PinnedMemory) => repeats || calls >= 10 && is_amid,
        Cause::Churn(_) => repeats,
    }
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
