//! The embedded preload shim: putting it where the loader can map it, and reading its records.

use std::ffi::{CStr, OsStr, OsString};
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

use protocol::help::{SWITCHES_VARIABLE, switch};
use record::Record;

pub const FILE_NAME: &str = "libdoorbell_shim.so";

/// The two builds of the shim.
#[derive(Clone, Copy)]
pub enum Library {
    Plain,
    WithMemcpy,
}

impl Library {
    pub fn bytes(self) -> io::Result<&'static [u8]> {
        let bytes: &[u8] = match self {
            Self::Plain => include_bytes!(concat!(env!("OUT_DIR"), "/shim.so")),
            Self::WithMemcpy => include_bytes!(concat!(env!("OUT_DIR"), "/shim_with_memcpy.so")),
        };
        let lacking = || io::Error::other("this needs a build for glibc on x86-64 or aarch64");
        Some(bytes).filter(|bytes| !bytes.is_empty()).ok_or_else(lacking)
    }
}

/// The shim as a file in a private folder, which goes when this is dropped.
pub struct Unpacked {
    folder: TempDir,
}

impl Unpacked {
    /// The build that also does whatever a `doorbell run` around this process asks for.
    pub fn new() -> io::Result<Self> {
        let switches = env::var(variable(SWITCHES_VARIABLE)).unwrap_or_default();
        Self::of(if switch::is_among(&switches, switch::MEMCPY) {
            Library::WithMemcpy
        } else {
            Library::Plain
        })
    }

    pub fn of(library: Library) -> io::Result<Self> {
        let library = library.bytes()?;
        let private = fs::Permissions::from_mode(0o700);
        let unpack = |parent: PathBuf| {
            let mut builder = tempfile::Builder::new();
            builder.prefix("doorbell-").permissions(private.clone());
            let folder = builder.tempdir_in(parent).ok()?;
            fs::write(folder.path().join(FILE_NAME), library).ok()?;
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

    pub fn path(&self) -> PathBuf {
        self.folder().join(FILE_NAME)
    }

    pub fn preload_into(&self, command: &mut Command) {
        command.env("LD_PRELOAD", preload_list(&self.path()));
    }
}

/// The shim at `path`, ahead of whatever the user preloads. It takes the place of any other shim,
/// since one serves both `trace` and `run`.
pub fn preload_list(path: &Path) -> OsString {
    let others = env::var_os("LD_PRELOAD").unwrap_or_default();
    let others = others.as_bytes().split(|byte| b" :".contains(byte)).map(OsStr::from_bytes);
    let others = others.filter(|it| !it.is_empty() && !Path::new(it).ends_with(FILE_NAME));
    Vec::from_iter([path.as_os_str()].into_iter().chain(others)).join(OsStr::new(":"))
}

/// One of the protocol's names, which are all ASCII.
pub fn variable(name: &'static CStr) -> &'static str {
    name.to_str().unwrap_or_default()
}

pub fn can_preload_from(folder: &Path) -> bool {
    let path = folder.as_os_str().as_bytes();
    // LD_PRELOAD has no quoting.
    let plain = !path.iter().any(|byte| b" :$".contains(byte));
    plain && statvfs(folder).is_ok_and(|mount| !mount.flags().contains(FsFlags::ST_NOEXEC))
}

// SAFETY: it is made of integers only.
unsafe impl bytemuck::Zeroable for Record {}
// SAFETY: it is `repr(C)` and made of integers only; its size, below, leaves no room for padding.
unsafe impl bytemuck::Pod for Record {}
const _: () = assert!(size_of::<Record>() == 6 * 4 + 5 * 8 + 64 + 64 + 128);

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
