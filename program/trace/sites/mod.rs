//! Where in a program its driver calls come from: the user's own file and line.

mod framework;
mod names;
mod native;

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::follow::api::Kernels;
use super::shim::protocol::event::{self as wire, Plain, frame};
pub use framework::Framework;
pub use names::bare_name;
use native::Symboliser;

/// The descriptions of further sites are dropped.
const MOST_BYTES: usize = 64 << 20;

/// A line of source, or as much as is known of one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Place {
    pub file: Option<String>,
    pub line: Option<u64>,
    pub function: Option<String>,
    /// For native code with no debug information: its program or library, and an address in that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binary: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Site {
    pub place: Place,
    /// The line of an installed package through which the user's line made the call.
    pub via: Option<Place>,
    pub framework: Framework,
}

/// A frame as the shim described it.
struct Frame {
    kind: u32,
    /// A Python line, or a native return address.
    number: u64,
    file: String,
    function: String,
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

fn frames(mut bytes: &[u8]) -> Vec<Frame> {
    let next = || {
        let head = wire::Frame::take(&mut bytes)?;
        let mut text = |length: u16| {
            Some(String::from_utf8_lossy(bytes.split_off(..length.into())?).into_owned())
        };
        let (file, function) = (text(head.file_length)?, text(head.function_length)?);
        Some(Frame { kind: head.kind, number: head.number, file, function })
    };
    std::iter::from_fn(next).collect()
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

/// A path as a user would name it: within its package, or from the current folder.
fn shorten(path: &str) -> String {
    let here = std::env::current_dir().ok().filter(|here| here.parent().is_some());
    let within = || Path::new(path).strip_prefix(here?).ok().map(PathBuf::from);
    match framework::within_packages(path) {
        Some(rest) => rest.to_owned(),
        None => within().map_or(path.to_owned(), |rest| rest.to_string_lossy().into_owned()),
    }
}

impl fmt::Display for Place {
    /// `train.py:22 in step`, or `step at server+0x1a2b`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let function = self.function.as_deref().filter(|&function| function != "<module>");
        if let Some(file) = &self.file {
            f.write_str(file)?;
            self.line.map_or(Ok(()), |line| write!(f, ":{line}"))?;
            return function.map_or(Ok(()), |function| write!(f, " in {function}"));
        }
        function.map_or(Ok(()), |function| write!(f, "{function} at "))?;
        write!(f, "{}+{:#x}", self.binary.as_deref().unwrap_or("?"), self.address.unwrap_or(0))
    }
}
