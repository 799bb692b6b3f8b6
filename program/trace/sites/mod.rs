//! Where in a program its driver calls come from: the user's own file and line.

mod framework;
mod names;
mod native;
mod place;
mod stack;

use std::collections::HashMap;

use super::calls::api::Kernels;
use super::shim::protocol::event::frame;
pub use framework::Framework;
pub use names::bare_name;
use native::Symboliser;
pub use place::Place;
use place::shorten;
use stack::{Frame, frames};

/// The descriptions of further sites are dropped.
const MOST_BYTES: usize = 64 << 20;

#[derive(Clone, Debug)]
pub struct Site {
    pub place: Place,
    /// The line of an installed package through which the user's line made the call.
    pub via: Option<Place>,
    pub framework: Framework,
}

#[derive(Default)]
pub struct Sites {
    descriptions: HashMap<u64, Vec<u8>>,
    bytes: usize,
    dropped: u64,
    resolved: HashMap<u64, Option<Site>>,
    symboliser: Symboliser,
}

impl Sites {
    pub fn define(&mut self, id: u64, frames: &[u8]) {
        if self.descriptions.contains_key(&id) {
            return;
        }
        if self.bytes + frames.len() > MOST_BYTES {
            self.dropped += 1;
            return;
        }
        self.bytes += frames.len() + size_of::<Site>();
        self.descriptions.insert(id, frames.to_vec());
    }

    /// Reading debug information is slow, so it is left until a site is asked for.
    pub fn resolve(&mut self, id: u64, kernels: &Kernels) -> Option<&Site> {
        let description = self.descriptions.get(&id)?;
        let symboliser = &mut self.symboliser;
        let site = self.resolved.entry(id);
        site.or_insert_with(|| Site::of(&frames(description), symboliser, kernels)).as_ref()
    }

    pub fn note(&self) -> Option<String> {
        let dropped = Some(self.dropped).filter(|&dropped| dropped > 0)?;
        Some(format!("There were too many sites to keep, and {dropped} have no name."))
    }
}

impl Site {
    fn of(frames: &[Frame], symboliser: &mut Symboliser, kernels: &Kernels) -> Option<Self> {
        let python = |kind| {
            let frame = frames.iter().find(|frame| frame.kind == kind)?;
            let (file, function) = (Some(shorten(&frame.file)), Some(frame.function.clone()));
            Some(Place { file, line: Some(frame.number), function, ..Place::default() })
        };
        let framework = Framework::of_files(frames.iter().map(|frame| frame.file.as_str()));
        if let Some(place) = python(frame::PYTHON) {
            let (via, framework) = (python(frame::PYTHON_VIA), framework.unwrap_or_default());
            return Some(Self { place, via, framework });
        }
        let (place, interface) = symboliser.caller(frames, kernels)?;
        Some(Self { place, via: None, framework: framework.unwrap_or(interface) })
    }
}
