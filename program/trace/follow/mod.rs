//! Runs another program under the shim, and sums up its ioctls as they arrive.

pub mod chrome;
pub mod recurring;
mod signals;
pub mod summary;
#[cfg(test)]
mod tests;

use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::stat::Mode;

use super::shim::record::{PIPE_VARIABLE, Record};
use super::shim::{self, Unpacked};
use signals::Relay;
pub use signals::end_like;

/// The pipe is emptied on a timer. A reader asleep on it would cost each writer a wake-up.
const PAUSE: Duration = Duration::from_millis(5);
const PIPE_SIZE: usize = 1 << 20;

/// All that a trace needs, made before the program starts.
pub struct Tracer {
    shim: Unpacked,
    pipe: File,
}

/// A program that is running under the shim.
pub struct Traced {
    tracer: Tracer,
    relay: Relay,
    child: Child,
    /// When it started, on the shim's clock.
    pub start: u64,
}

impl Tracer {
    pub fn new() -> io::Result<Self> {
        let shim = Unpacked::new()?;
        let path = shim.folder().join("events");
        nix::unistd::mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR)?;
        // Being a writer too, we see no end of file between one event and the next.
        let mut options = OpenOptions::new();
        let pipe = options.read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        // A smaller pipe only makes a busy program wait for us sooner.
        let _ = fcntl(&pipe, FcntlArg::F_SETPIPE_SZ(PIPE_SIZE as i32));
        Ok(Self { shim, pipe })
    }

    /// Starts `command` with our standard streams. The caller must be the only thread.
    pub fn spawn(self, mut command: Command) -> io::Result<Traced> {
        self.shim.preload_into(&mut command);
        command.env(OsStr::from_bytes(PIPE_VARIABLE.to_bytes()), self.shim.folder().join("events"));
        let relay = Relay::new(&mut command)?;
        let start = shim::now();
        Ok(Traced { child: command.spawn()?, tracer: self, relay, start })
    }
}

impl Traced {
    /// Hands each event to `on_event` until the program ends.
    pub fn follow(mut self, mut on_event: impl FnMut(&Record)) -> io::Result<ExitStatus> {
        // Records are written whole, so a read into whole records never splits one.
        let mut batch = vec![Record::new(0); PIPE_SIZE.div_ceil(size_of::<Record>())];
        loop {
            // One read takes all that the pipe holds, so nothing is left after the last.
            let ended = self.child.try_wait()?;
            let count = match self.tracer.pipe.read(bytemuck::cast_slice_mut(&mut batch)) {
                Ok(bytes) => bytes / size_of::<Record>(),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
                Err(error) => return Err(error),
            };
            batch[..count].iter().for_each(&mut on_event);
            if let Some(status) = ended {
                return Ok(status);
            }
            let busy = count > 100;
            self.relay.pass_on(&self.child, if busy { Duration::ZERO } else { PAUSE });
        }
    }
}
