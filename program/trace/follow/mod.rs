//! Runs another program under the shim, and sums up its driver calls and ioctls as they arrive.

pub mod chrome;
pub mod digest;
pub mod recurring;
pub mod rings;
pub mod seen;
mod signals;
pub mod summary;
#[cfg(test)]
mod tests;
mod unfinished;

use std::io;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use super::calls::event::TraceEvent;
use super::shim::protocol::rings::{PATH_VARIABLE, phase};
use super::shim::{self, Unpacked};
use rings::Rings;
pub use signals::{Relay, end_like};

/// The rings are emptied on a timer. A reader asleep on them would cost each writer a wake-up.
const PAUSE: Duration = Duration::from_millis(4);

/// The part of a run that is recorded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    pub delay: Duration,
    pub duration: Option<Duration>,
}

/// All that a trace needs, made before the program starts.
pub struct Tracer {
    shim: Unpacked,
    pub rings: Rings,
}

/// A program that is running under the shim.
pub struct Traced {
    tracer: Tracer,
    relay: Relay,
    child: Child,
    /// When recording starts and stops, on the shim's clock.
    pub start: u64,
    stop: u64,
    is_delayed: bool,
}

/// How a recording ended.
pub struct Ending {
    /// On the shim's clock.
    pub at: u64,
    /// `None` if the program is still running.
    pub status: Option<ExitStatus>,
    /// Events that the program could not send.
    pub lost: u64,
    /// Whether some of the run lay outside the window.
    pub is_partial: bool,
}

impl Tracer {
    pub fn new() -> io::Result<Self> {
        let shim = Unpacked::new()?;
        Ok(Self { rings: Rings::new(&shim.folder().join("rings"))?, shim })
    }

    pub fn shim_path(&self) -> PathBuf {
        self.shim.path()
    }

    /// Has `command` load the shim and join the rings. The caller must be the only thread.
    pub fn prepare(&self, command: &mut Command) -> io::Result<Relay> {
        self.shim.preload_into(command);
        command.env(shim::variable(PATH_VARIABLE), self.shim.folder().join("rings"));
        Relay::new(command)
    }

    /// Starts `command` with our standard streams. The caller must be the only thread.
    pub fn spawn(self, mut command: Command, window: Window) -> io::Result<Traced> {
        let relay = self.prepare(&mut command)?;
        let later = |time: u64, by: Duration| {
            time.saturating_add(by.as_nanos().try_into().unwrap_or(u64::MAX))
        };
        let start = later(shim::now(), window.delay);
        let stop = window.duration.map_or(u64::MAX, |duration| later(start, duration));
        self.rings.enter(if window.delay.is_zero() { phase::RECORDING } else { phase::WAITING });
        Ok(Traced {
            child: command.spawn()?,
            tracer: self,
            relay,
            start,
            stop,
            is_delayed: !window.delay.is_zero(),
        })
    }
}

impl Traced {
    /// Hands each event to `on_event`, until the program ends or the window closes.
    pub fn record(&mut self, mut on_event: impl FnMut(&TraceEvent)) -> io::Result<Ending> {
        let rings = &mut self.tracer.rings;
        loop {
            let (status, now) = (self.child.try_wait()?, shim::now());
            if status.is_some() || now >= self.stop {
                rings.enter(phase::OVER);
                rings.drain_for_good(now, on_event);
                let is_partial = self.is_delayed || status.is_none();
                return Ok(Ending { at: now, status, lost: rings.lost(), is_partial });
            }
            if now >= self.start {
                rings.enter(phase::RECORDING);
            }
            let is_pressed = rings.drain(&mut on_event);
            self.relay.pass_on(&self.child, if is_pressed { Duration::ZERO } else { PAUSE });
        }
    }

    /// Passes signals on until the program ends.
    pub fn wait(mut self) -> io::Result<ExitStatus> {
        self.relay.wait(&mut self.child)
    }
}
