//! Memory and other things that are acquired and released over and over.
//!
//! Mending that saves both halves, so the cost of a release goes to the site that acquired.

use std::collections::HashMap;

use super::ledger::{Cause, Claim, Key, Ledger};
use crate::trace::calls::event::Call;
use crate::trace::shim::protocol::functions::Symbol;
use crate::trace::shim::protocol::role::Resource;

/// Past this many, new ones are not followed to their release.
const MOST_LIVE: usize = 1 << 16;
/// What a release that never enters the kernel is taken to need itself.
const RELEASE_IN_USER_SPACE: f64 = 10e-6;
/// A stream-ordered pool that answers within this time is doing its job.
const POOL_HIT: f64 = 25e-6;

#[derive(Default)]
pub struct Allocations {
    /// By the kind that releases it, and its handle.
    live: HashMap<(Resource, u64), Key>,
    /// How many each site has had released, and has not yet acquired anew.
    released: HashMap<Key, u64>,
}

impl Allocations {
    pub fn acquire(&mut self, call: &Call, resource: Resource, ledger: &mut Ledger) {
        let key = Key { cause: Cause::Churn(resource), site: call.site };
        let loss = ledger.count(key, call);
        if let Some(released @ 1..) = self.released.get_mut(&key) {
            *released -= 1;
            loss.repeats += 1;
        }
        if self.live.len() < MOST_LIVE {
            self.live.insert((family(resource), call.object), key);
        }
        ledger.claim(Claim { key, saving: avoidable(resource, call.seconds()), own_stream: None });
    }

    /// Gives the entry that it was put down to.
    pub fn release(
        &mut self,
        call: &Call,
        resource: Resource,
        waited: f64,
        ledger: &mut Ledger,
    ) -> Option<Key> {
        let key = self.live.remove(&(family(resource), call.object))?;
        let loss = ledger.entries.get_mut(&key)?;
        loss.seconds += call.seconds();
        loss.waited += waited;
        loss.released_at = Some(call.site);
        *self.released.entry(key).or_default() += 1;
        let saving = avoidable(resource, call.seconds() - waited);
        ledger.claim(Claim { key, saving, own_stream: None });
        Some(key)
    }

    /// Whether the driver first waits for all of the context's work.
    pub fn release_waits(call: &Call, resource: Resource) -> bool {
        matches!(resource, Resource::DeviceMemory | Resource::PinnedMemory | Resource::Module)
            && call.function.symbol != Symbol::cuMemRelease
    }

    /// How long such a release waited. It does so in user space, before its first ioctl.
    pub fn waiting(call: &Call) -> f64 {
        let own_start = call.entered_kernel.unwrap_or(call.end) - RELEASE_IN_USER_SPACE;
        (own_start - call.start).clamp(0.0, call.seconds())
    }
}

/// Any kind of the GPU's memory may be freed by the function of another.
fn family(resource: Resource) -> Resource {
    match resource {
        Resource::ManagedMemory | Resource::PooledMemory => Resource::DeviceMemory,
        other => other,
    }
}

fn avoidable(resource: Resource, seconds: f64) -> f64 {
    if resource == Resource::PooledMemory && seconds < POOL_HIT { 0.0 } else { seconds }
}
