//! What `doorbell run` would save. The figures are rough ones from its own benchmark.

use super::copies;
use super::rates::Rates;
use crate::trace::calls::event::Call;
use crate::trace::shim::protocol::functions::Symbol;
use crate::trace::shim::protocol::help::DEFAULT_THRESHOLD;
use crate::trace::shim::protocol::role::{CopyShape, Role};

/// What staging reaches of the pinned rate, and the time before its first DMA.
const OF_PINNED: f64 = 0.8;
const FIRST_PIECE: f64 = 80e-6;
/// The bytes a second that one thread stages, and that it faults in or pins.
const STAGING: f64 = 4e9;
const FAULTING: f64 = 0.7e9;
const PINNING: f64 = 1.5e9;
/// Of the first ring and the threads.
const SET_UP: f64 = 5e-3;

/// One process's.
#[derive(Default)]
pub struct Saving(f64);

impl Saving {
    /// `waited` is the part of the call that went on the work ahead of it.
    pub fn add(&mut self, call: &Call, waited: f64, rates: &Rates) {
        let (bytes, threads) = (call.bytes as f64, rates.threads as f64);
        let is_pin =
            matches!(call.function.symbol, Symbol::cuMemHostAlloc | Symbol::cuMemAllocHost_v2);
        let is_staged = copies::is_large_and_pageable(call)
            && !matches!(call.function.role, Role::Copy(CopyShape::Volume, _));
        let helped = match call.bytes as usize / DEFAULT_THRESHOLD {
            _ if call.is_helped || rates.threads < 2 => return,
            4.. if is_pin => bytes / (PINNING * threads),
            1.. if is_staged => {
                let pinned = copies::pinned_time(call, rates);
                let fresh = bytes.min(call.page_faults as f64 * 4096.0);
                let on_cpus = (bytes / STAGING).max(fresh / FAULTING) / threads;
                FIRST_PIECE + on_cpus.max(pinned / OF_PINNED)
            }
            _ => return,
        };
        self.0 += (call.seconds() - waited - helped).max(0.0);
    }

    pub fn seconds(&self) -> f64 {
        (self.0 - SET_UP).max(0.0)
    }
}
