//! A folder with the fake driver as libcuda.so.1, in which the test programs are built and traced.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

use crate::support;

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

pub struct Workshop {
    folder: TempDir,
}

/// A report, and the driver calls in its timeline.
pub struct Trace {
    pub report: Value,
    pub calls: Vec<Value>,
}

impl Workshop {
    pub fn new() -> Self {
        let workshop = Self { folder: tempfile::tempdir().unwrap() };
        let fake = env::current_exe().unwrap().with_file_name("libfake_cuda.so");
        fs::copy(fake, workshop.path("libcuda.so.1")).unwrap();
        SOURCES.iter().for_each(|(name, text)| workshop.write(name, text));
        workshop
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

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn cc(&self, arguments: &str) {
        let mut cc = Command::new(for_target("LINKER").unwrap_or("cc".into()));
        support::stdout_of(cc.current_dir(&self.folder).args(arguments.split_whitespace()));
    }

    /// `doorbell trace` with these arguments.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = support::doorbell();
        let others = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let folders = [self.path("")].into_iter().chain(env::split_paths(&others));
        command.current_dir(&self.folder).env("LD_LIBRARY_PATH", env::join_paths(folders).unwrap());
        // With larger pages than its host's, qemu 7 does not always pass LD_PRELOAD on.
        command.env_remove("QEMU_PAGESIZE");
        let runner = for_target("RUNNER").unwrap_or_default();
        let arguments = arguments.replace("-- ./", &format!("-- {runner} ./"));
        command.arg("trace").args(arguments.split_whitespace());
        command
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

/// What cargo was told of building for this target, or of running its programs under an emulator.
fn for_target(tool: &str) -> Option<String> {
    let arch = env::consts::ARCH.to_uppercase();
    env::var(format!("CARGO_TARGET_{arch}_UNKNOWN_LINUX_GNU_{tool}")).ok()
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
