//! What does the kernel driver say to a program that has no libcuda? Both requests only ask.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use super::SceneError;
use crate::trace::watch::Watcher;
use doorbell_decode::hello::*;

const CONTROL_NODE: &str = "/dev/nvidiactl";

pub fn run(w: &mut Watcher) -> Result<(), SceneError> {
    let control = File::options().read(true).write(true).open(CONTROL_NODE).map_err(cannot_open)?;
    let mut version = [0u64; VERSION_SIZE / 8];
    version[0] = VERSION_QUERY.into();
    w.call("ask for the version", || ask(&control, CHECK_VERSION_STR, &mut version))?;
    // A branch with no tables may have given the second request's number another meaning.
    if w.setup().branch.is_some() {
        let mut cards = [0u64; MOST_CARDS * CARD_SIZE / 8];
        w.call("ask for the cards", || ask(&control, CARD_INFO, &mut cards))?;
    }
    Ok(())
}

fn ask(control: &File, number: u8, argument: &mut [u64]) -> Result<(), SceneError> {
    let code = request(number, size_of_val(argument));
    // SAFETY: the request declares the argument's own size, and the argument holds no pointer.
    match unsafe { libc::ioctl(control.as_raw_fd(), code as _, argument.as_mut_ptr()) } {
        0.. => Ok(()),
        _ => {
            let error = io::Error::last_os_error();
            Err(SceneError::Failed(format!("{CONTROL_NODE} refused ioctl {code:#x}: {error}")))
        }
    }
}

fn cannot_open(error: io::Error) -> SceneError {
    let why = if Path::new("/dev/dxg").exists() {
        " Under WSL2 the GPU is behind /dev/dxg, which is not decoded."
    } else if Path::new("/dev/nvmap").exists() {
        " On a Jetson before Thor the driver is nvgpu, which has no such node."
    } else {
        ""
    };
    SceneError::NoGpu(format!("cannot open {CONTROL_NODE}: {error}.{why}"))
}
