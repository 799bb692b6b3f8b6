//! The embedded preload shim: putting it where the loader can map it, and reading its records.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

pub use doorbell_decode::until_nul;
use nix::sys::statvfs::{FsFlags, statvfs};
use tempfile::TempDir;

#[path = "../../shim/protocol/mod.rs"]
pub mod protocol;
#[allow(dead_code, reason = "the shim uses the rest")]
#[path = "../../shim/record.rs"]
pub mod record;

use record::Record;

static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libdoorbell_shim.so"));
const FILE_NAME: &str = "libdoorbell_shim.so";

/// The shim as a file in a private folder, which goes when this is dropped.
pub struct Unpacked {
    folder: TempDir,
}

impl Unpacked {
    pub fn new() -> io::Result<Self> {
        if LIBRARY.is_empty() {
            return Err(io::Error::other("this needs a build for glibc on x86-64 or aarch64"));
        }
        let private = fs::Permissions::from_mode(0o700);
        let unpack = |parent: PathBuf| {
            let mut builder = tempfile::Builder::new();
            builder.prefix("doorbell-").permissions(private.clone());
            let folder = builder.tempdir_in(parent).ok()?;
            fs::write(folder.path().join(FILE_NAME), LIBRARY).ok()?;
            Some(Self { folder })
        };
        [env::temp_dir(), "/tmp".into(), "/dev/shm".into(), "/var/tmp".into()]
            .into_iter()
            .filter_map(|parent| parent.canonicalize().ok())
            .filter(|parent| can_preload_from(parent))
            .find_map(unpack)
            .ok_or_else(|| {
                io::Error::other(
                    "no temporary folder can hold the preload library. \
                     Set TMPDIR to a writable one that is not mounted noexec.",
                )
            })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Makes `command` load the shim, ahead of whatever the user preloads.
    pub fn preload_into(&self, command: &mut Command) {
        let mut list = OsString::from(self.folder().join(FILE_NAME));
        if let Some(others) = env::var_os("LD_PRELOAD").filter(|others| !others.is_empty()) {
            list.push(":");
            list.push(others);
        }
        command.env("LD_PRELOAD", list);
    }
}

fn can_preload_from(folder: &Path) -> bool {
    let path = folder.as_os_str().as_bytes();
    // LD_PRELOAD has no quoting.
    let plain = !path.iter().any(|byte| b" :$".contains(byte));
    plain && statvfs(folder).is_ok_and(|mount| !mount.flags().contains(FsFlags::ST_NOEXEC))
}

// SAFETY: it is made of integers only.
unsafe impl bytemuck::Zeroable for Record {}
// SAFETY: it is `repr(C)` and made of integers only; its size, below, leaves no room for padding.
unsafe impl bytemuck::Pod for Record {}
const _: () = assert!(size_of::<Record>() == 6 * 4 + 4 * 8 + 64 + 64 + 128);

impl Record {
    /// The device node. Jetson's anonymous ones lose the descriptor's number that ends their name.
    pub fn node_name(&self) -> String {
        let name = until_nul(&self.node);
        match name.starts_with("anon_inode:") {
            true => name.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned(),
            false => name,
        }
    }

    pub fn call_name(&self) -> Option<String> {
        Some(until_nul(&self.call)).filter(|name| !name.is_empty())
    }

    pub fn filled_data(&self) -> &[u8] {
        self.data.get(..self.length as usize).unwrap_or_default()
    }
}

/// The clock of [`Record::start`].
pub fn now() -> u64 {
    let time = nix::time::ClockId::CLOCK_MONOTONIC.now();
    time.map_or(0, |time| std::time::Duration::from(time).as_nanos() as u64)
}

/// Nanoseconds as seconds.
pub fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}
