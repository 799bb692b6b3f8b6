//! Pageable copies, and runs of small ones.

use super::ledger::{Cause, Claim, Key, Ledger};
use super::rates::Rates;
use crate::trace::calls::event::{Call, Memory};
use crate::trace::shim::protocol::role::{CopyShape, Role};

/// Up to this size, a copy's time is that of the call, and not of its bytes.
const SMALL: u64 = 64 << 10;
/// The most that a pageable copy itself is taken to need, where its waiting was not seen apart.
const SLOWEST_CALL: f64 = 15e-6;
const SLOWEST_BYTES_A_SECOND: f64 = 4e9;
/// Small copies further apart than this are not a run.
const LONGEST_PAUSE: f64 = 250e-6;
/// The most of the time before a copy that is put down to the framework that makes it.
const FRAMEWORK: f64 = 50e-6;
/// What the GPU needs for a small copy.
const ON_THE_GPU: f64 = 3e-6;

pub fn is_small(call: &Call) -> bool {
    let is_batch = matches!(call.function.role, Role::Copy(CopyShape::Batch, _));
    call.bytes <= SMALL && !is_batch && !(call.from.is_host() && call.to.is_host())
}

pub fn is_large_and_pageable(call: &Call) -> bool {
    let ends = (call.from, call.to);
    call.bytes > SMALL
        && matches!(ends, (Memory::Pageable, Memory::Device) | (Memory::Device, Memory::Pageable))
}

/// Whether it may return only once the work ahead of it is done.
pub fn blocks(call: &Call) -> bool {
    let is_synchronous = matches!(call.function.role, Role::Copy(_, None));
    call.to == Memory::Pageable || is_synchronous && (call.from.is_host() || call.to.is_host())
}

/// How much of the call went on the work ahead of it. `may_wait` is false if there was none.
pub fn waiting(call: &Call, may_wait: bool, rates: &Rates) -> f64 {
    let own = match is_large_and_pageable(call) {
        _ if !may_wait && call.queued.is_none() => return 0.0,
        true => call.bytes as f64 / SLOWEST_BYTES_A_SECOND,
        false if blocks(call) => pinned_time(call, rates),
        false => return 0.0,
    };
    call.queued.unwrap_or(call.seconds() - SLOWEST_CALL - own).clamp(0.0, call.seconds())
}

pub fn pinned_time(call: &Call, rates: &Rates) -> f64 {
    match (call.from.is_host(), call.to.is_host()) {
        (true, _) => rates.upload(call.bytes),
        (_, true) => rates.download(call.bytes),
        _ => 0.0,
    }
}

/// It would save its own time, less that of the same copy of pinned memory.
pub fn count_pageable(call: &Call, waited: f64, ledger: &mut Ledger, rates: &Rates) {
    let cause = if call.to.is_host() { Cause::PageableDownload } else { Cause::PageableUpload };
    let key = Key { cause, site: call.site };
    let loss = ledger.count(key, call);
    loss.visit(call.object);
    loss.waited += waited;
    loss.faults += call.page_faults;
    let saving = call.seconds() - waited - rates.latency_seconds - pinned_time(call, rates);
    ledger.claim(Claim { key, saving: saving.max(0.0), own_stream: Some(call.stream) });
}

#[derive(Default)]
pub struct SmallCopies {
    last_end: Option<f64>,
    /// The last, with its waiting, if it may yet turn out to be the first of a run.
    first: Option<(Call, f64)>,
    /// Whether a kernel has been launched since the last.
    is_interrupted: bool,
    /// The last that was one of many, and how many there were that nothing has waited for.
    unawaited: Option<(Key, u32)>,
}

impl SmallCopies {
    pub fn interrupt(&mut self) {
        (self.is_interrupted, self.unawaited) = (true, None);
    }

    /// One larger copy would save all of a run's time but that of its bytes. False for a download
    /// that is no part of one, and so reads a result back.
    pub fn add(
        &mut self,
        call: &Call,
        gap: f64,
        waited: f64,
        ledger: &mut Ledger,
        rates: &Rates,
    ) -> bool {
        let is_close = self.last_end.is_some_and(|end| call.start - end < LONGEST_PAUSE);
        // What the host sends can be sent ahead. What the GPU makes must wait for its kernel.
        let is_of_run = is_close && (call.from.is_host() || !self.is_interrupted);
        (self.last_end, self.is_interrupted) = (Some(call.end), false);
        let first = self.first.take();
        if !is_of_run {
            (self.first, self.unawaited) = (Some((*call, waited)), None);
            return !call.to.is_host();
        }
        // One copy will still be needed, so the first saves nothing.
        if let Some((first, waited)) = first.filter(|(first, _)| first.site == call.site) {
            count_small(&first, waited, ledger);
        }
        let key = count_small(call, waited, ledger);
        ledger.entry(key).seconds += gap.min(FRAMEWORK);
        let saving = gap.min(FRAMEWORK) + call.seconds() - waited - pinned_time(call, rates);
        ledger.claim(Claim { key, saving: saving.max(0.0), own_stream: None });
        self.unawaited =
            Some((key, self.unawaited.map_or(1, |(_, count)| count.saturating_add(1))));
        true
    }

    /// Puts down to a run of small copies the part of a wait that is for them, and gives that part.
    pub fn absorb_wait(&mut self, wait: &Call, gap: f64, ledger: &mut Ledger) -> f64 {
        let Some((key, count)) = self.unawaited.take() else { return 0.0 };
        let time = wait.seconds().min(SLOWEST_CALL + f64::from(count) * ON_THE_GPU);
        ledger.entry(key).seconds += gap.min(FRAMEWORK) + time;
        ledger.claim(Claim { key, saving: gap.min(FRAMEWORK) + time, own_stream: None });
        time
    }
}

fn count_small(call: &Call, waited: f64, ledger: &mut Ledger) -> Key {
    let key = Key { cause: Cause::SmallCopies, site: call.site };
    let loss = ledger.count(key, call);
    loss.visit(call.object);
    loss.waited += waited;
    key
}
