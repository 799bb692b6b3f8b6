//! Puts the library where it lasts, for a service, a container or a notebook.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::trace::shim::protocol::help::Settings;
use crate::trace::shim::{FILE_NAME, can_preload_from, preload_list};
use doorbell_output::{Kind, Output};

const LIBRARY: Kind = Kind {
    name: "doorbell's preload library",
    matches: |head| {
        let export = b"doorbell_shim_watch";
        head.starts_with(b"\x7fELF") && head.windows(export.len()).any(|it| it == export)
    },
};

/// By the XDG base directories, which must be absolute.
pub fn usual_folder() -> Option<PathBuf> {
    let data = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    Some(data.or_else(|| Some(env::home_dir()?.join(".local/share")))?.join("doorbell"))
}

/// Gives the environment that loads it. Programs that have an earlier one loaded keep theirs.
pub fn install(folder: &Path, settings: &Settings) -> io::Result<Vec<(&'static str, OsString)>> {
    let (folder, library) = (std::path::absolute(folder)?, settings.library().bytes()?);
    // Environments that were printed earlier may need the other build.
    let folder = if settings.memcpy { folder.join("with-memcpy") } else { folder };
    let path = folder.join(FILE_NAME);
    let list = preload_list(&path);
    // It is read by shells, systemd and Docker, which have no quoting in common.
    let is_plain = |c: &u8| c.is_ascii_alphanumeric() || !c.is_ascii() || b"/._-+,@=:".contains(c);
    if !list.as_bytes().iter().all(is_plain) || folder.as_os_str().as_bytes().contains(&b':') {
        return Err(io::Error::other(format!(
            "LD_PRELOAD cannot be {list:?}. Keep its paths to letters, digits and /._-+,@="
        )));
    }
    fs::create_dir_all(&folder)?;
    if !can_preload_from(&folder) {
        return Err(io::Error::other("it is mounted noexec. Name another folder"));
    }
    Output::new(path, LIBRARY).write(library)?;
    Ok([("LD_PRELOAD", list)].into_iter().chain(settings.environment()).collect())
}
