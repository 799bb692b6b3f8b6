//! Watches the calls of a user's program for `doorbell explain -- COMMAND`.
//!
//! The shim pauses a thread at each ioctl, doorbell and picked call. The [`follower`] then looks at
//! the driver's memory through that thread, which is a [`remote`] target, and keeps a [`log`].

mod allocations;
mod follower;
pub mod log;
mod picks;
mod remote;
mod threads;

use std::io;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use super::calls::event::TraceEvent;
use super::follow::{Relay, Tracer};
use super::shim::protocol::rings::phase;
use doorbell_decode::tables::Branch;
use follower::Follower;
use log::ProgramLog;
pub use picks::{Pattern, Picks};
use remote::Paused;

/// A program that is running under the shim.
pub struct Explained {
    tracer: Tracer,
    relay: Relay,
    child: Child,
}

impl Explained {
    /// Starts `command` with our standard streams. The caller must be the only thread.
    pub fn spawn(tracer: Tracer, mut command: Command, picks: &Picks) -> io::Result<Self> {
        picks.publish(&tracer.rings.shared().picks);
        if picks.range.is_some() {
            command.env("NVTX_INJECTION64_PATH", tracer.shim_path());
        }
        tracer.rings.enter(phase::EXPLAINING);
        let relay = tracer.prepare(&mut command)?;
        Ok(Self { child: command.spawn()?, tracer, relay })
    }

    /// Follows it until it ends, with the status that is given, or until enough has been seen.
    pub fn watch(
        &mut self,
        picks: &Picks,
        assumed: Option<Branch>,
    ) -> io::Result<(ProgramLog, Option<ExitStatus>)> {
        let (rings, mut follower) = (&mut self.tracer.rings, Follower::new(assumed));
        let status = loop {
            let (status, pauses) =
                (self.child.try_wait()?, rings.shared().picks.pauses.load(Acquire));
            for event in rings.take_events() {
                match event {
                    TraceEvent::Pause(origin, pause) => {
                        follower.on_pause(&Paused::new(rings.paused(origin), origin), pause);
                    }
                    event => follower.on_event(event),
                }
            }
            if status.is_some() || follower.has_seen(picks.count) {
                break status;
            }
            self.relay.pass_on(&self.child, Duration::ZERO);
            remote::wait_while(&rings.shared().picks.pauses, pauses);
        };
        let shared = rings.shared();
        let was_left = shared.phase.swap(phase::OVER, Relaxed) == phase::OVER;
        let mut log = follower.finish();
        log.notes.extend(picks.note(&shared.picks, log.calls.len()));
        if was_left || rings.lost() > 0 {
            log.notes.push("doorbell fell behind the program, so calls are missing.".to_owned());
        }
        Ok((log, status))
    }

    /// Passes signals on until the program ends.
    pub fn wait(mut self) -> io::Result<ExitStatus> {
        self.relay.wait(&mut self.child)
    }
}
