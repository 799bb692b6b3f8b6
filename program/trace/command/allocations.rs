//! The memory that a program has got from the driver, so that its addresses can be named.

use std::collections::HashMap;

use super::log::Allocation;
use crate::trace::scene_log::Region;
use crate::trace::scenes::YOUR_DEVICE_BUFFER;
use crate::trace::shim::protocol::event::Call;
use crate::trace::shim::protocol::functions::{Function, Symbol};
use crate::trace::shim::protocol::role::{Resource, Role};
use crate::trace::sites::Place;

#[derive(Default)]
pub struct Allocations {
    /// Each with the id of its site, by its process and address.
    live: HashMap<(usize, u64), (Allocation, u64)>,
    /// Those that were freed, but were there during some picked call.
    freed: Vec<(Allocation, u64)>,
    /// How many of each kind there have been.
    made: HashMap<&'static str, u64>,
}

impl Allocations {
    /// Takes note of a call that has succeeded. `own` is its place among the picked calls, if it is
    /// one, and there have been `picked` of those.
    pub fn follow(
        &mut self,
        process: usize,
        function: &Function,
        call: &Call,
        own: Option<usize>,
        picked: usize,
    ) {
        let key = (process, call.object);
        let kind = kind_made_by(function).filter(|_| call.bytes > 0);
        let frees =
            matches!(function.role, Role::Release(_)) || function.symbol == Symbol::cuMemUnmap;
        if let Some(mut old) = (frees || kind.is_some()).then(|| self.live.remove(&key)).flatten() {
            old.0.calls.end = if frees { picked } else { own.unwrap_or(picked) };
            self.freed.extend(Some(old).filter(|(old, _)| !old.calls.is_empty()));
        }
        if let Some(kind) = kind {
            let number = self.made.entry(kind).and_modify(|count| *count += 1).or_insert(1);
            let name = format!("{kind} {number}");
            let allocation = Allocation {
                region: Region { name, start: call.object, length: call.bytes },
                process,
                made_by: function.base_name().to_owned(),
                site: None,
                calls: own.unwrap_or(picked)..usize::MAX,
            };
            self.live.insert(key, (allocation, call.site));
        }
    }

    pub fn finish(
        self,
        picked: usize,
        mut site: impl FnMut(u64) -> Option<Place>,
    ) -> Vec<Allocation> {
        let all = self.freed.into_iter().chain(self.live.into_values());
        let mut all =
            Vec::from_iter(all.filter(|(it, _)| it.calls.start < picked).map(|(it, id)| {
                Allocation { site: site(id), calls: it.calls.start..it.calls.end.min(picked), ..it }
            }));
        all.sort_by_key(|it| (it.calls.start, it.region.start));
        all
    }
}

fn kind_made_by(function: &Function) -> Option<&'static str> {
    match (function.role, function.symbol) {
        // Its handle is no address, and cuMemMap gives it one.
        (_, Symbol::cuMemCreate) => None,
        (Role::Acquire(Resource::DeviceMemory | Resource::PooledMemory, _), _)
        | (_, Symbol::cuMemMap) => Some(YOUR_DEVICE_BUFFER),
        (Role::Acquire(Resource::PinnedMemory, _), _) => Some("your pinned buffer"),
        (Role::Acquire(Resource::ManagedMemory, _), _) => Some("your managed buffer"),
        _ => None,
    }
}
