//! `doorbell run`: starts a program under the shim's helps, and sums up what they did.
//!
//! The helps themselves are in `shim/help/`.

pub mod install;
mod settings;
pub mod summary;

use std::io;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use memmap2::MmapRaw;

use crate::trace::follow::Relay;
use crate::trace::shim::protocol::help::{Settings, TALLY_VARIABLE, Tally};
use crate::trace::shim::{Unpacked, variable};

/// All that a run needs, made before the program starts.
pub struct Runner {
    shim: Unpacked,
    tally_path: PathBuf,
    tally: MmapRaw,
}

impl Runner {
    pub fn new(settings: &Settings) -> io::Result<Self> {
        let shim = Unpacked::of(settings.library())?;
        let tally_path = shim.folder().join("tally");
        // It is written out, so that a full disk fails here and not as a fault in the program.
        std::fs::write(&tally_path, [0; size_of::<Tally>()])?;
        let file = std::fs::File::options().read(true).write(true).open(&tally_path)?;
        Ok(Self { tally: MmapRaw::map_raw(&file)?, tally_path, shim })
    }

    /// Runs `command` with our standard streams, to its end. The caller must be the only thread.
    pub fn run(&self, mut command: Command, settings: &Settings) -> io::Result<ExitStatus> {
        self.shim.preload_into(&mut command);
        command.envs(settings.environment()).env(variable(TALLY_VARIABLE), &self.tally_path);
        let relay = Relay::new(&mut command)?;
        relay.wait(&mut command.spawn()?)
    }

    pub fn tally(&self) -> &Tally {
        // SAFETY: the mapping has this size and starts on a page, and a tally is made of atomics.
        unsafe { &*self.tally.as_ptr().cast() }
    }
}
