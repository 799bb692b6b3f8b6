//! The test programs, and their traces.

use std::process::Command;

use serde_json::Value;

use crate::support;
pub use crate::support::Workshop;

macro_rules! sources {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("programs/", $name)))),*] };
}
const SOURCES: [(&str, &str); 14] = sources!(
    "driver.h",
    "scenes.c",
    "runtime.c",
    "slow.c",
    "plugin.c",
    "autograd.c",
    "loader.c",
    "corners.c",
    "odd.c",
    "eager.c",
    "tiny.c",
    "reload.c",
    "lines.py",
    "framework.py"
);

/// A report, and the driver calls in its timeline.
pub struct Trace {
    pub report: Value,
    pub calls: Vec<Value>,
}

impl Workshop {
    pub fn new() -> Self {
        Self::with_fake(support::profile::DISCRETE, &SOURCES)
    }

    /// With `./scenes`, built with these flags.
    pub fn with_scenes(flags: &str) -> Self {
        let workshop = Self::new();
        workshop.cc("-c runtime.c");
        workshop.cc(&format!("scenes.c runtime.o -o scenes -pthread -ldl {flags}"));
        workshop
    }

    /// With `./scenes` linked to the driver, and with debug information.
    pub fn linked() -> Self {
        Self::with_scenes("-g -DLINKED -L. -l:libcuda.so.1")
    }

    /// `doorbell trace` with these arguments.
    pub fn command(&self, arguments: &str) -> Command {
        self.doorbell(&format!("trace {arguments}"))
    }

    /// Makes `command` preload slow.c.
    pub fn slow_down(&self, command: &mut Command) {
        self.cc("slow.c -shared -fPIC -ldl -o slow.so");
        command.env("LD_PRELOAD", self.path("slow.so"));
    }

    pub fn trace(&self, program: &str) -> Trace {
        self.trace_with(program, |_| {})
    }

    pub fn trace_with(&self, program: &str, adjust: impl FnOnce(&mut Command)) -> Trace {
        let mut command = self.command(&format!("--json --chrome timeline.json -- {program}"));
        adjust(&mut command);
        let report = support::json_of(&mut command);
        let events = self.json("timeline.json").as_array().unwrap().clone();
        Trace { report, calls: events.into_iter().filter(|event| event["cat"] == "api").collect() }
    }

    /// The number of the line of `file` that ends in `[mark]`.
    pub fn line(&self, file: &str, mark: &str) -> usize {
        1 + self.read(file).lines().position(|line| line.ends_with(&format!("[{mark}]"))).unwrap()
    }
}

/// The report's row for a driver function.
pub fn api<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut rows = report["api"].as_array().unwrap().iter();
    rows.find(|row| row["name"] == name).unwrap_or_else(|| panic!("no {name} in {report}"))
}

impl Trace {
    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Value> {
        self.calls.iter().filter(move |call| call["name"] == name)
    }
}
