//! A file that is being written, and takes an earlier one's place only when it is finished.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Write};
use std::mem;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// An open [`Output`](super::Output). Dropping it unfinished leaves an earlier file as it was.
#[derive(Debug)]
pub struct Draft {
    file: File,
    state: State,
}

#[derive(Debug)]
enum State {
    /// The bytes are already where they belong.
    Direct,
    /// So they are, in a file that was made for them.
    Created(PathBuf),
    Beside {
        draft: TempPath,
        target: PathBuf,
    },
}

impl Draft {
    pub(super) fn direct(file: File) -> Self {
        Self { file, state: State::Direct }
    }

    pub(super) fn create(path: PathBuf) -> io::Result<Self> {
        Ok(Self { file: File::create_new(&path)?, state: State::Created(path) })
    }

    pub(super) fn beside(target: PathBuf, existing: Option<Metadata>) -> io::Result<Self> {
        let folder = target.parent().unwrap_or(Path::new("/"));
        let mode = existing.as_ref().map_or(0o666, |found| found.mode() & 0o777);
        let (file, draft) = tempfile::Builder::new()
            .prefix("doorbell-")
            .suffix(".partial")
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(folder)
            // tempfile's message names its own random file, which the user never asked for.
            .map_err(|error| {
                let (folder, kind) = (folder.display(), error.kind());
                let why = format!("no file can be made in {folder} ({kind}). Name another folder");
                io::Error::new(kind, why)
            })?
            .into_parts();
        if let Some(found) = existing {
            // Only root may give a file away, and some file systems have neither owners nor modes.
            let _ = fchown(&file, Some(found.uid()), Some(found.gid()));
            let _ = file.set_permissions(Permissions::from_mode(mode));
        }
        Ok(Self { file, state: State::Beside { draft, target } })
    }

    /// The file that takes the bytes.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Whether finishing now would put an empty file in an earlier one's place.
    pub fn would_erase(&self) -> bool {
        matches!(self.state, State::Beside { .. }) && self.is_empty()
    }

    /// Puts it in its place, once it is on the disk.
    pub fn finish(self) -> io::Result<()> {
        self.sync()?;
        self.rename()
    }

    /// Waits for the disk, if there is a rename to come.
    pub fn sync(&self) -> io::Result<()> {
        match self.state {
            State::Beside { .. } => self.file.sync_all(),
            _ => Ok(()),
        }
    }

    /// Puts it in its place at once. Without [`Draft::sync`], a power cut may then leave neither it
    /// nor an earlier file.
    pub fn rename(mut self) -> io::Result<()> {
        let State::Beside { draft, target } = mem::replace(&mut self.state, State::Direct) else {
            return Ok(());
        };
        let Err(failed) = draft.persist(&target) else { return Ok(()) };
        // A file that is mounted into a container, or is another user's in /tmp, can be written,
        // and not renamed over.
        let copied = match failed.error.kind() {
            ErrorKind::ResourceBusy | ErrorKind::PermissionDenied => copy(&failed.path, &target),
            _ => Err(failed.error),
        };
        copied.map_err(|error| match failed.path.keep() {
            Ok(kept) => {
                io::Error::new(error.kind(), format!("{error}. It is in {}", kept.display()))
            }
            Err(_) => error,
        })
    }

    fn is_empty(&self) -> bool {
        self.file.metadata().is_ok_and(|found| found.len() == 0)
    }
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let mut from = File::open(from)?;
    let mut to = File::options().write(true).truncate(true).open(to)?;
    io::copy(&mut from, &mut to)?;
    to.sync_all()
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        match &self.state {
            State::Created(path) if self.is_empty() => drop(fs::remove_file(path)),
            _ => {}
        }
    }
}
