//! Which of a program's calls are watched.

use std::str::FromStr;
use std::sync::atomic::Ordering::Relaxed;

use crate::trace::shim::protocol::functions::{FUNCTIONS, Function};
use crate::trace::shim::protocol::pause::{self, RANGE_BYTES};
use crate::trace::shim::protocol::role::{Resource, Role};
use crate::trace::words::counted;

/// Functions with no role of their own that still give the GPU work, or change its memory.
const ALSO_USUAL: [&str; 10] = [
    "cuStreamWait",
    "cuStreamWriteValue",
    "cuStreamBatchMemOp",
    "cuLaunchHostFunc",
    "cuMemMap",
    "cuMemUnmap",
    "cuMemSetAccess",
    "cuGraphUpload",
    "cuGraphExecUpdate",
    "cuGraphExecKernelNodeSetParams",
];

pub struct Picks {
    /// With none, the usual calls are picked.
    pub patterns: Vec<Pattern>,
    /// Whether those include start-up, and every other call but the cheap getters.
    pub has_start_up: bool,
    pub range: Option<String>,
    pub skip: u64,
    pub count: u64,
}

/// A part of the names of some driver functions, in lower case.
#[derive(Clone, Debug)]
pub struct Pattern(String);

impl FromStr for Pattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // The runtime's cudaMemcpy is the driver's cuMemcpy.
        let text = text.trim().to_ascii_lowercase();
        let pattern = Self(text.strip_prefix("cuda").map_or(text.clone(), |it| format!("cu{it}")));
        let is_some = !text.is_empty() && FUNCTIONS.iter().any(|it| pattern.matches(it));
        is_some.then_some(pattern).ok_or(
            "no driver function has that in its name. Try Memcpy, Launch, MemAlloc or Synchronize",
        )
    }
}

impl Pattern {
    fn matches(&self, function: &Function) -> bool {
        function.role != Role::Resolve && function.name().to_ascii_lowercase().contains(&self.0)
    }
}

impl Picks {
    pub fn parse_range(name: &str) -> Result<String, String> {
        match name.len() {
            1..RANGE_BYTES => Ok(name.to_owned()),
            _ => Err(format!("give a range's name, of less than {RANGE_BYTES} bytes")),
        }
    }

    pub(super) fn publish(&self, shared: &pause::Picks) {
        for (slot, function) in shared.functions.iter().zip(&FUNCTIONS) {
            slot.store(self.wants(function).into(), Relaxed);
        }
        let name = self.range.iter().flat_map(|name| name.bytes());
        shared.range.iter().zip(name).for_each(|(slot, byte)| slot.store(byte, Relaxed));
        shared.first.store(self.skip, Relaxed);
        shared.end.store(self.skip.saturating_add(self.count), Relaxed);
    }

    fn wants(&self, function: &Function) -> bool {
        if !self.patterns.is_empty() {
            return self.patterns.iter().any(|pattern| pattern.matches(function));
        }
        match function.role {
            Role::Resolve | Role::Getter => false,
            _ if self.has_start_up => true,
            Role::Acquire(resource, _) | Role::Release(resource) => {
                !matches!(resource, Resource::Context | Resource::Module | Resource::Stream)
            }
            Role::RecordEvent | Role::Wait(_) => true,
            role => role.submits() || ALSO_USUAL.iter().any(|it| function.name().starts_with(it)),
        }
    }

    /// Why no more than `watched` calls were.
    pub(super) fn note(&self, shared: &pause::Picks, watched: usize) -> Option<String> {
        let matched = shared.matched.load(Relaxed);
        Some(match &self.range {
            _ if watched as u64 >= self.count => format!(
                "Watching stopped after {}. --count, --skip, --calls and --nvtx pick others.",
                counted(self.count, "call")
            ),
            _ if watched > 0 => return None,
            Some(name) if shared.ranges_begun.load(Relaxed) == 0 => {
                format!("The program began no NVTX range named {name:?}.")
            }
            _ if matched > 0 => {
                format!(
                    "The program made {} of that kind, and --skip left all out.",
                    counted(matched, "call")
                )
            }
            _ => "The program made no driver call of the kinds that were picked.".to_owned(),
        })
    }
}
