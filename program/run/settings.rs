//! Which helps are on, and their limits, as the environment that tells the shim.

use std::ffi::OsString;

use crate::trace::shim::protocol::help::*;
use crate::trace::shim::{Library, variable};

impl Settings {
    pub fn library(&self) -> Library {
        if self.memcpy { Library::WithMemcpy } else { Library::Plain }
    }

    /// Every variable is given, so that none is inherited from another run.
    pub fn environment(&self) -> [(&'static str, OsString); 4] {
        let switches = [
            (switch::COPIES, self.copies),
            (switch::PINNING, self.pinning),
            (switch::MEMCPY, self.memcpy),
            (switch::VERIFY, self.verify),
        ];
        let words = Vec::from_iter(switches.iter().filter(|it| it.1).map(|it| it.0));
        [
            (SWITCHES_VARIABLE, words.join(",")),
            (THREADS_VARIABLE, self.threads.to_string()),
            (PINNED_VARIABLE, self.pinned.to_string()),
            (THRESHOLD_VARIABLE, self.threshold.to_string()),
        ]
        .map(|(name, value)| (variable(name), value.into()))
    }
}
