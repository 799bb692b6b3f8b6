//! A place in a program, as a user would name it.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::framework;

/// A line of source, or as much as is known of one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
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

/// A path as a user would name it: within its package, or from the current folder.
pub fn shorten(path: &str) -> String {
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
