//! Runs a scene in a fresh copy of this program, which answers with JSON.

use std::io::{self, Read, Seek};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use serde::de::DeserializeOwned;

use super::{Options, Scene, SceneError};
use crate::trace::scene_log::SceneLog;
use crate::trace::shim::Unpacked;

/// A context takes a few seconds on a cold GPU. A scene that takes this long is stuck.
const DEADLINE: Duration = Duration::from_secs(60);

/// Runs `scene` in a fresh process. This program must be `doorbell` itself.
pub fn capture(scene: Scene, options: Options) -> Result<SceneLog, SceneError> {
    let shim = Unpacked::new().map_err(SceneError::failed)?;
    let run = |role| {
        let mut command = child(scene, role, options.device)?;
        if let Some(branch) = options.assumed_branch {
            command.arg(format!("--assume-branch={}", branch.number()));
        }
        shim.preload_into(&mut command);
        run_to_end(command)
    };
    let mut ended = run("stepping").map_err(SceneError::failed)?;
    // A driver thread that blocks signals dies at a guarded doorbell. All else can still be seen.
    if matches!(ended.status.signal(), Some(libc::SIGSEGV | libc::SIGTRAP)) {
        ended = run("plain").map_err(SceneError::failed)?;
    }
    ended.answer()
}

/// This program, as `explain SCENE --child ROLE`.
pub(super) fn child(scene: Scene, role: &str, device: usize) -> io::Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.args(["explain", &scene.name(), "--child", role, "--device", &device.to_string()]);
    Ok(command)
}

pub(super) struct Ended {
    status: ExitStatus,
    output: Vec<u8>,
}

pub(super) fn run_to_end(mut command: Command) -> io::Result<Ended> {
    let mut file = tempfile::tempfile().or_else(|_| tempfile::tempfile_in("/dev/shm"))?;
    let mut child = command.stdin(Stdio::null()).stdout(file.try_clone()?).spawn()?;
    let start = Instant::now();
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if start.elapsed() > DEADLINE {
            child.kill()?;
            let seconds = DEADLINE.as_secs();
            return Err(io::Error::other(format!("the scene did not end in {seconds} s")));
        }
        thread::sleep(Duration::from_millis(5));
    };
    let mut output = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut output)?;
    Ok(Ended { status, output })
}

impl Ended {
    /// The answer is the last line, since a library in the child may print too.
    pub(super) fn answer<T: DeserializeOwned>(&self) -> Result<T, SceneError> {
        let line = self.output.trim_ascii_end().rsplit(|&byte| byte == b'\n').next();
        serde_json::from_slice(line.unwrap_or_default()).unwrap_or_else(|_| {
            Err(SceneError::Failed(format!("the scene's process gave no answer ({})", self.status)))
        })
    }
}
