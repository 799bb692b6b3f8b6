//! Where a path leads, and what makes two paths the same file.

use std::ffi::CString;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

pub enum Place {
    /// A regular file, or none yet. The path has no link in it.
    File { path: PathBuf, existing: Option<Metadata> },
    /// One that this process has open. Whoever opened it chose between `>` and `>>`.
    Descriptor(RawFd),
    /// A device, a FIFO, or another process's descriptor.
    Stream(PathBuf),
}

impl Place {
    /// Follows links one by one, because `canonicalize` gives up on a dangling one, and passes
    /// through /proc/self/fd to the file behind it.
    pub fn of(path: &Path) -> io::Result<Self> {
        let existing = match fs::metadata(path) {
            Ok(found) if found.is_dir() => return Err(not_a_file()),
            Ok(found) => Some(found),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let mut path = path.to_owned();
        for _ in 0..=MOST_LINKS {
            // `file_name` overlooks a final `/` or `/.`.
            let ends_it = |name: &[u8]| path.as_os_str().as_bytes().ends_with(name);
            let name = path.file_name().filter(|name| ends_it(name.as_bytes()));
            let name = name.ok_or_else(not_a_file)?;
            let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
            let folder = folder.unwrap_or(Path::new(".")).canonicalize()?;
            if folder.starts_with("/proc") && folder.ends_with("fd") {
                let ours = folder.starts_with(fs::canonicalize("/proc/self")?);
                return Ok(match name.to_str().and_then(|name| name.parse().ok()) {
                    Some(number) if ours => Self::Descriptor(number),
                    _ => Self::Stream(path),
                });
            }
            path = folder.join(name);
            match fs::read_link(&path) {
                Ok(target) => path = folder.join(target),
                Err(_) => return Ok(Self::at(path, existing)),
            }
        }
        Err(io::Error::from_raw_os_error(libc::ELOOP))
    }

    fn at(path: PathBuf, existing: Option<Metadata>) -> Self {
        // Replacing the file that the shell has redirected us to would lose all that is printed.
        let id = existing.as_ref().and_then(Id::existing);
        let redirected = [libc::STDOUT_FILENO, libc::STDERR_FILENO]
            .into_iter()
            .find(|&number| id.is_some() && Id::of_descriptor(number) == id);
        match (redirected, existing) {
            (Some(number), _) => Self::Descriptor(number),
            (None, Some(found)) if !found.is_file() => Self::Stream(path),
            (None, existing) => Self::File { path, existing },
        }
    }

    pub fn id(&self) -> Option<Id> {
        match self {
            Self::File { path, existing: None } => Some(Id::New(path.clone())),
            Self::File { existing: Some(found), .. } => Id::existing(found),
            Self::Descriptor(number) => Id::of_descriptor(*number),
            Self::Stream(path) => Id::existing(&fs::metadata(path).ok()?),
        }
    }

    pub fn is_standard_output(&self) -> bool {
        matches!(self, Self::Descriptor(libc::STDOUT_FILENO))
            || self.id().is_some_and(|id| Id::of_descriptor(libc::STDOUT_FILENO) == Some(id))
    }
}

/// The same for every name of a file. A terminal, a socket and /dev/null have none, since they may
/// be read and written at once, and nothing in them can be overwritten.
#[derive(Debug, PartialEq)]
pub enum Id {
    Existing { device: u64, inode: u64 },
    New(PathBuf),
}

impl Id {
    fn existing(file: &Metadata) -> Option<Self> {
        let shared = file.file_type().is_char_device() || file.file_type().is_socket();
        (!shared).then(|| Self::Existing { device: file.dev(), inode: file.ino() })
    }

    pub fn of_descriptor(number: RawFd) -> Option<Self> {
        Self::existing(&duplicate(number).ok()?.metadata().ok()?)
    }
}

fn not_a_file() -> io::Error {
    io::Error::new(ErrorKind::IsADirectory, "it names a directory. Name a file")
}

fn duplicate(number: RawFd) -> io::Result<File> {
    // SAFETY: it takes no pointer, and fails on a number that is not open.
    match unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, and nothing else owns it.
        copy => Ok(unsafe { File::from_raw_fd(copy) }),
    }
}

/// Shares the descriptor's offset, so that what others write to it before and after stays.
pub fn open_descriptor(number: RawFd) -> io::Result<File> {
    // SAFETY: it takes no pointer, and fails on a number that is not open.
    let flags = unsafe { libc::fcntl(number, libc::F_GETFL) };
    if flags == -1 || flags & libc::O_ACCMODE == libc::O_RDONLY {
        let why = format!("descriptor {number} is not open for writing. Name a file");
        return Err(io::Error::new(ErrorKind::InvalidInput, why));
    }
    let file = duplicate(number)?;
    // The owner of a memfd or a nameless file reads it back from where its own offset stands.
    let read_back = number > libc::STDERR_FILENO && flags & libc::O_ACCMODE == libc::O_RDWR;
    if read_back && file.metadata()?.is_file() {
        return open_at_end(format!("/proc/self/fd/{number}").as_ref());
    }
    Ok(file)
}

/// Opens what exists, and empties nothing. A disk is written from its start.
pub fn open_at_end(path: &Path) -> io::Result<File> {
    File::options().write(true).append(fs::metadata(path)?.is_file()).open(path)
}

pub fn check_access(path: &Path) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: `path` ends in a zero, and outlives the call.
    match unsafe { libc::access(path.as_ptr(), libc::W_OK) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
