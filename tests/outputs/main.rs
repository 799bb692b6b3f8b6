//! No output replaces an input, another output or a file of another kind, and what was there
//! survives a failure.

#[path = "../support/mod.rs"]
mod support;

#[cfg(feature = "cli")]
mod commands;
mod sinks;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

const SCRIPT: &str = "import torch\nprint('training')\n";

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn at(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn put(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.at(name), bytes).unwrap();
        self.at(name)
    }

    /// Every entry, with the bytes of those that are files.
    fn contents(&self) -> BTreeMap<String, Vec<u8>> {
        let entry = |entry: fs::DirEntry| {
            let is_file = entry.file_type().unwrap().is_file();
            let bytes = if is_file { fs::read(entry.path()).unwrap() } else { Vec::new() };
            (entry.file_name().into_string().unwrap(), bytes)
        };
        fs::read_dir(&self.0).unwrap().map(Result::unwrap).map(entry).collect()
    }

    /// Asserts that `action` changes, adds and removes nothing.
    #[track_caller]
    fn survives<T>(&self, case: &str, action: impl FnOnce() -> T) -> T {
        let before = self.contents();
        let result = action();
        let after = self.contents();
        let changed = before.keys().chain(after.keys()).find(|&at| before.get(at) != after.get(at));
        assert_eq!(changed, None, "{case}");
        result
    }
}
