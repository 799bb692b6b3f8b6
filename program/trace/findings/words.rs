//! What a finding is called, and the sentence that gives its cause.

use super::ledger::{Cause, Loss};
use super::rates::Rates;
use crate::trace::shim::protocol::role::Resource;
use crate::trace::sites::{Place, bare_name};
use crate::trace::words::counted;
use doorbell_host::units::{bytes, figure, seconds};

/// The largest page that one fault is likely to bring.
const HUGE_PAGE: u64 = 2 << 20;
const LONGEST_KERNEL_NAME: usize = 48;
const MAY_OVERLAP: &str = " More is saved if uploads and downloads overlap on this machine, which a saved run would tell.";
pub const UPPER_BOUND: &str =
    " The saving is an upper bound, since another thread's work may hide this one's time.";

pub struct Evidence<'a> {
    pub loss: &'a Loss,
    pub kernel: Option<&'a str>,
    /// Where what the site acquires is released, or the other way round.
    pub other_end: Option<&'a Place>,
    pub is_at_release: bool,
    pub other_lines: usize,
}

pub fn id(cause: Cause) -> &'static str {
    use Resource::{DeviceMemory, ManagedMemory, PinnedMemory, PooledMemory};
    match cause {
        Cause::PageableUpload | Cause::PageableDownload => "pageable-copy",
        Cause::SmallCopies => "small-copies",
        Cause::SmallLaunches => "small-launches",
        Cause::Wait => "wait-in-loop",
        Cause::Churn(DeviceMemory | ManagedMemory | PooledMemory) => "allocate-in-loop",
        Cause::Churn(PinnedMemory) => "pin-in-loop",
        Cause::Churn(_) => "create-in-loop",
        Cause::LegacyStream => "legacy-stream",
        Cause::ManagedFaults => "managed-faults",
    }
}

pub fn cause(cause: Cause, evidence: &Evidence, rates: &Rates) -> String {
    let loss = evidence.loss;
    let (calls, time) = (loss.calls, seconds(loss.seconds - loss.waited));
    let size = bytes(loss.bytes / calls.max(1));
    match cause {
        Cause::PageableUpload => pageable(loss, "upload", "from", rates.upload_gbs),
        Cause::PageableDownload => pageable(loss, "download", "into", rates.download_gbs),
        Cause::SmallCopies => format!("{calls} copies of {size} took {time}.{}", waiting(loss)),
        Cause::SmallLaunches => launches(evidence),
        Cause::Wait => format!(
            "{calls} waits left the GPU idle until the host had sent it more. The waiting itself, \
             {}, was for the GPU's work.",
            seconds(loss.waited)
        ),
        Cause::Churn(resource) => churn(resource, evidence),
        Cause::LegacyStream => format!(
            "{calls} calls on the legacy stream kept other streams from overlapping, for {time}.{}",
            if rates.duplex_gbs.is_none() && loss.saving > 0.0 { MAY_OVERLAP } else { "" }
        ),
        Cause::ManagedFaults => format!(
            "Before this call, the CPU took {} on managed memory in {}, which lasted {time}. The \
             GPU's own faults are not seen.",
            counted(loss.faults, "fault"),
            counted(calls, "pause"),
        ),
    }
}

fn pageable(loss: &Loss, noun: &str, side: &str, pinned_gbs: f64) -> String {
    let own = loss.seconds - loss.waited;
    let is_fresh = side == "into" && loss.faults >= loss.calls.max(loss.bytes / HUGE_PAGE / 2);
    let fresh = format!(" The pages were fresh, and took {}.", counted(loss.faults, "fault"));
    format!(
        "{} of {} {side} pageable memory took {}: {} GB/s, where pinned memory gets {}.{}{}",
        counted(loss.calls, noun),
        bytes(loss.bytes / loss.calls.max(1)),
        seconds(own),
        figure(loss.bytes as f64 / own / 1e9),
        figure(pinned_gbs),
        if is_fresh { &fresh } else { "" },
        waiting(loss),
    )
}

fn launches(evidence: &Evidence) -> String {
    let loss = evidence.loss;
    let lines = match evidence.other_lines {
        0 => String::new(),
        count => format!(" here and at {}", counted(count as u64, "other line")),
    };
    let kernel = evidence.kernel.map(|name| format!(", such as {},", short_kernel_name(name)));
    format!(
        "{} launches{lines}{} took the host {} each, and the GPU was idle for {:.0}% of that.",
        loss.calls,
        kernel.unwrap_or_default(),
        seconds(loss.seconds / loss.calls as f64),
        100.0 * loss.saving / loss.seconds,
    )
}

/// A kernel's name with no return type, namespace, template arguments or parameters.
fn short_kernel_name(name: &str) -> String {
    bare_name(name)
        .rsplit("::")
        .next()
        .unwrap_or_default()
        .chars()
        .take(LONGEST_KERNEL_NAME)
        .collect()
}

fn churn(resource: Resource, evidence: &Evidence) -> String {
    let loss = evidence.loss;
    let size = bytes(loss.bytes / loss.calls.max(1));
    let (what, acquired, released) = match resource {
        Resource::PinnedMemory => (format!("{size} of host memory"), "pinned", "unpinned"),
        Resource::ManagedMemory => (format!("{size} of managed memory"), "allocated", "freed"),
        Resource::DeviceMemory | Resource::PooledMemory => {
            (format!("{size} of device memory"), "allocated", "freed")
        }
        Resource::Context => ("A context".into(), "created", "destroyed"),
        Resource::Stream => ("A stream".into(), "created", "destroyed"),
        Resource::Module => ("A module".into(), "loaded", "unloaded"),
        Resource::Graph => ("A graph".into(), "instantiated", "destroyed"),
    };
    let (here, there) =
        if evidence.is_at_release { (released, acquired) } else { (acquired, released) };
    let other_end = evidence.other_end.map(|place| format!(", and {there} at {place}"));
    format!(
        "{what} was {here} {} times{}. That took {}.{}",
        loss.calls,
        other_end.unwrap_or_default(),
        seconds(loss.seconds - loss.waited),
        waiting(loss),
    )
}

fn waiting(loss: &Loss) -> String {
    match loss.waited > loss.seconds / 10.0 {
        true => format!(" Another {} was waiting for the GPU's work.", seconds(loss.waited)),
        false => String::new(),
    }
}
