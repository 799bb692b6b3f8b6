//! The test programs, and running them plain and helped.

use std::process::Command;

use serde_json::Value;

pub use crate::support::Workshop;
use crate::support::profile::{Profile, TWO_GPUS};
use crate::support::{on_real_gpu, stdout_of};

const SOURCES: [(&str, &str); 3] = [
    ("calls.h", include_str!("programs/calls.h")),
    ("random.c", include_str!("programs/random.c")),
    ("scenes.c", include_str!("programs/scenes.c")),
];

/// A program's output, and the summary of its run.
pub struct Helped {
    pub output: String,
    pub summary: Value,
}

impl Workshop {
    /// With one of the programs built, for the real driver if that is asked for.
    pub fn for_any_gpu(program: &str) -> Self {
        if on_real_gpu() {
            Self::with_sources(&SOURCES).building(program)
        } else {
            Self::for_fake(TWO_GPUS, program)
        }
    }

    pub fn for_fake(profile: Profile, program: &str) -> Self {
        Self::with_fake(profile, &SOURCES).building(program)
    }

    fn building(self, program: &str) -> Self {
        self.cc(&format!("{program}.c -O2 -U_FORTIFY_SOURCE -o {program} -pthread -ldl"));
        self
    }

    pub fn plain(&self, program: &str) -> String {
        stdout_of(lenient(&mut self.program(program)))
    }

    /// `doorbell run`, with its summary in summary.json.
    pub fn command(&self, options: &str, program: &str) -> Command {
        let mut run =
            self.doorbell(&format!("run --json --output summary.json {options} -- {program}"));
        lenient(&mut run);
        run
    }

    pub fn helped(&self, options: &str, program: &str) -> Helped {
        self.finish(&mut self.command(options, program))
    }

    pub fn finish(&self, command: &mut Command) -> Helped {
        Helped { output: stdout_of(command), summary: self.json("summary.json") }
    }
}

pub fn lenient(command: &mut Command) -> &mut Command {
    command.env("FAKE_CUDA_LENIENT", "1")
}

impl Helped {
    pub fn taken(&self, id: &str) -> u64 {
        self.calls("taken_over", id)
    }

    pub fn passed(&self, id: &str) -> u64 {
        self.calls("passed_on", id)
    }

    /// The calls of uploads, downloads, pins and `memcpy`.
    pub fn all_taken(&self) -> [u64; 4] {
        ["upload", "download", "pin", "memcpy"].map(|id| self.taken(id))
    }

    fn calls(&self, list: &str, id: &str) -> u64 {
        let mut rows = self.summary[list].as_array().unwrap().iter();
        rows.find(|row| row["id"] == id).map_or(0, |row| row["calls"].as_u64().unwrap())
    }
}
