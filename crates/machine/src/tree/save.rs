//! Writing what was read from a tree into a new folder.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use super::Tree;

impl Tree {
    /// Writes everything read so far into `folder`, whole or not at all. The folder must be new or
    /// empty.
    pub fn save(&self, folder: &Path) -> io::Result<()> {
        match fs::read_dir(folder).map(|mut entries| entries.next().is_none()) {
            Ok(true) => self.fill_empty(folder),
            Ok(false) => Err(io::Error::other("it is not empty. Name a new folder")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let parent = folder.parent().filter(|parent| !parent.as_os_str().is_empty());
                let parent = parent.unwrap_or(Path::new("."));
                fs::create_dir_all(parent)?;
                fs::rename(self.draft_in(parent)?.path(), folder)
            }
            Err(error) => Err(error),
        }
    }

    /// An existing folder is kept, since it may be a mount point or someone's working directory.
    fn fill_empty(&self, folder: &Path) -> io::Result<()> {
        let draft = self.draft_in(folder)?;
        for entry in fs::read_dir(draft.path())?.collect::<io::Result<Vec<_>>>()? {
            fs::rename(entry.path(), folder.join(entry.file_name()))?;
        }
        Ok(())
    }

    fn draft_in(&self, parent: &Path) -> io::Result<tempfile::TempDir> {
        let draft = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o777))
            .tempdir_in(parent)
            .map_err(|error| error.kind())?;
        self.write(&draft.path().canonicalize()?)?;
        Ok(draft)
    }

    /// Links come first, parents before children, so that files land where the links lead.
    fn write(&self, copy: &Path) -> io::Result<()> {
        let seen = self.seen.borrow();
        for (path, target) in &seen.links {
            let link = make_parent(copy, path)?;
            let folder = link.parent().and_then(|folder| folder.strip_prefix(copy).ok());
            let folder = folder.ok_or(io::ErrorKind::InvalidData)?;
            let target = match target.strip_prefix(&self.root) {
                Ok(inside) => confine(inside),
                Err(_) => confine(&folder.join(target)),
            };
            fs::create_dir_all(copy.join(&target))?;
            let to_top: PathBuf = folder.components().map(|_| Component::ParentDir).collect();
            symlink(to_top.join(target), link)?;
        }
        for (path, bytes) in &seen.files {
            fs::write(make_parent(copy, path)?, bytes)?;
        }
        for (path, &is_folder) in &seen.names {
            match make_parent(copy, path)? {
                path if path.exists() => {}
                path if is_folder => fs::create_dir(path)?,
                path => fs::write(path, "")?,
            }
        }
        ["sys", "proc"].iter().try_for_each(|top| fs::create_dir_all(copy.join(top)))
    }
}

/// Makes the folder that holds `path` in the copy, and returns the path with no link in it.
fn make_parent(copy: &Path, path: &str) -> io::Result<PathBuf> {
    let path = copy.join(confine(path.as_ref()));
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidData)?;
    fs::create_dir_all(folder)?;
    Ok(folder.canonicalize()?.join(name))
}

/// `path` as a plain relative path, in which `..` stops at the top as it does at `/`.
fn confine(path: &Path) -> PathBuf {
    let mut inside = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => inside.push(name),
            Component::ParentDir => drop(inside.pop()),
            _ => {}
        }
    }
    inside
}
