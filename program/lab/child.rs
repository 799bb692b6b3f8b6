//! Other processes that an experiment needs: copies of this program, which answer on a pipe.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{self, ChildStdin, ChildStdout, Command, Stdio};

use clap::ValueEnum;

use super::failure::{Failure, Outcome};
use super::staging::upload_on_request;
use doorbell::driver::Gpu;
use doorbell_run::Reason;

/// The start of an answer. Libraries in the child may print too.
const DONE: &str = "doorbell-child: done";
const FAILED: &str = "doorbell-child: failed: ";

#[derive(Clone, Copy, ValueEnum)]
pub enum Role {
    /// Keeps one CPU busy.
    Spin,
    /// Uploads when it is asked to.
    Upload,
}

/// It is killed when this is dropped, and ends by itself if this process dies.
pub struct Child {
    process: process::Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Child {
    /// Starts `count` of them, and waits until they are ready. `size` is what each works on.
    pub fn start(count: usize, role: Role, gpu: &Gpu, size: usize) -> Outcome<Vec<Self>> {
        let skipped = |why: String| Failure::Skipped(Reason::NoChildProcess(why));
        let spawn = |_| Self::spawn(role, gpu, size).map_err(|error| skipped(error.to_string()));
        let mut children = (0..count).map(spawn).collect::<Outcome<Vec<_>>>()?;
        children.iter_mut().try_for_each(Self::answer).map_err(skipped)?;
        Ok(children)
    }

    fn spawn(role: Role, gpu: &Gpu, size: usize) -> io::Result<Self> {
        let role = role.to_possible_value().ok_or(io::ErrorKind::InvalidInput)?;
        let mut process = Command::new(std::env::current_exe()?)
            .args(["bench", "--child", role.get_name(), "--child-size", &size.to_string()])
            .args(["--device", &gpu.device().as_raw().to_string()])
            // Ctrl-C is for the parent, which keeps what it has finished.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let pipes = process.stdin.take().zip(process.stdout.take());
        let (requests, answers) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self { process, requests, answers: BufReader::new(answers) })
    }

    /// Has them all do one thing at once.
    pub fn ask_all(children: &mut [Self], request: &str) -> Outcome {
        let line = format!("{request}\n");
        // One that has died says why in its answer.
        children.iter_mut().for_each(|child| _ = child.requests.write_all(line.as_bytes()));
        children.iter_mut().try_for_each(Self::answer).map_err(Failure::Check)
    }

    fn answer(&mut self) -> Result<(), String> {
        let mut lines = (&mut self.answers).lines().map_while(Result::ok);
        let answer = lines.find_map(|line| match line.strip_prefix(FAILED) {
            Some(why) => Some(Err(why.to_owned())),
            None => (line == DONE).then_some(Ok(())),
        });
        answer.unwrap_or_else(|| Err("a process of this experiment ended with no answer".into()))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

/// Says that this child is ready, and then does each request until the parent goes.
pub fn answer_requests(mut serve: impl FnMut(&str) -> Outcome) -> Outcome {
    let done = || writeln!(io::stdout(), "{DONE}").map_err(|error| Failure::Io("answer", error));
    done()?;
    io::stdin()
        .lines()
        .map_while(Result::ok)
        .try_for_each(|line| serve(&line).and_then(|()| done()))
}

/// The whole life of a child.
pub fn play(role: Role, device: usize, size: usize) {
    let outcome = match role {
        Role::Spin => {
            std::thread::spawn(|| while std::hint::black_box(true) {});
            answer_requests(|_| Ok(()))
        }
        Role::Upload => {
            Gpu::open(device).map_err(Failure::from).and_then(|gpu| upload_on_request(&gpu, size))
        }
    };
    if let Err(failure) = outcome {
        let _ = writeln!(io::stdout(), "{FAILED}{}", failure.to_string().replace('\n', " "));
    }
}
