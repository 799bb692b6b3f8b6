//! The larger examples' own code, in processes that are this executable run again.
#![cfg(feature = "cli")]

mod camera;
#[allow(dead_code)]
#[path = "../../../examples/camera/main.rs"]
mod camera_example;
mod share_frames;
#[allow(dead_code)]
#[path = "../../../examples/share_frames/main.rs"]
mod share_frames_example;

use std::process::{Child, Command, ExitStatus, exit};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use tempfile::NamedTempFile;

use crate::support::{TestGpu, Workshop, target_command};

const ARGUMENTS: &str = "DOORBELL_TEST_EXAMPLE";

/// Runs the calling test again, to be an example with these arguments: see [`become_example`].
fn this_test(arguments: &str) -> Command {
    let mut command = target_command(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--nocapture", "--quiet"]);
    // With larger pages than its host's, qemu 7 does not always pass LD_PRELOAD on.
    command.env(ARGUMENTS, arguments).env_remove("QEMU_PAGESIZE");
    command
}

/// [`this_test`] in the workshop's folder, on the same kind of GPU as `gpu`.
fn example(gpu: &TestGpu, workshop: &Workshop, arguments: &str) -> Command {
    let mut command = this_test(arguments);
    command.current_dir(workshop.path("")).env("TMPDIR", workshop.path(""));
    command.envs(gpu.fake.iter().map(|fake| ("DOORBELL_LIBCUDA", fake.path())));
    command
}

/// In a process that [`this_test`] started, runs the example and exits as its `main` would.
fn become_example<O: clap::Parser, E: std::fmt::Display>(run: impl FnOnce(O) -> Result<(), E>) {
    let Ok(arguments) = env::var(ARGUMENTS) else { return };
    let options = O::parse_from(["example"].into_iter().chain(arguments.split_whitespace()));
    exit(run(options).inspect_err(|error| eprintln!("{error}")).is_err().into())
}

/// A running example, which is killed when this is dropped.
struct Process {
    child: Child,
    output: NamedTempFile,
}

impl Process {
    fn start(mut command: Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        let file = || output.as_file().try_clone().unwrap();
        Self { child: command.stdout(file()).stderr(file()).spawn().unwrap(), output }
    }

    fn output(&self) -> String {
        fs::read_to_string(&self.output).unwrap()
    }

    #[track_caller]
    fn wait_until<T>(&mut self, mut found: impl FnMut(&mut Self) -> Option<T>) -> T {
        let start = Instant::now();
        loop {
            let has_ended = self.child.try_wait().unwrap().is_some();
            if let Some(value) = found(self) {
                return value;
            }
            let may_yet = !has_ended && start.elapsed() < Duration::from_secs(60);
            assert!(may_yet, "it ended or stalled after:\n{}", self.output());
            thread::sleep(Duration::from_millis(5));
        }
    }

    #[track_caller]
    fn wait_for(&mut self, text: &str) {
        self.wait_until(|process| process.output().contains(text).then_some(()));
    }

    #[track_caller]
    fn end(&mut self) -> (ExitStatus, String) {
        (self.wait_until(|process| process.child.try_wait().unwrap()), self.output())
    }

    #[track_caller]
    fn succeeds(mut self) -> String {
        let (status, output) = self.end();
        assert!(status.success() && !output.contains("fake libcuda: leaked"), "{status}: {output}");
        output
    }

    #[track_caller]
    fn fails_saying(mut self, expected: &str) {
        let (status, output) = self.end();
        assert!(status.code() == Some(1) && output.contains(expected), "{status}: {output}");
    }

    /// Sends SIGKILL, and gives all that it had printed.
    fn kill(mut self) -> String {
        self.child.kill().unwrap();
        self.end().1
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
