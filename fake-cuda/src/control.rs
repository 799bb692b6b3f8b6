//! How a test drives the fake: by `fake_control` in its own process, and by the environment in a child.

use std::collections::HashSet;
use std::ffi::{CStr, CString, c_char};

use doorbell_sys::*;

use crate::state::lock;
use crate::work::Stream;

#[derive(Default)]
pub struct Control {
    /// `None` until a test asks for it.
    log: Option<Vec<&'static str>>,
    /// `None` makes a violation abort the process, for a child that no test can ask.
    violations: Option<Vec<String>>,
    failures: Vec<Failure>,
    /// The call stacks that have been seen, if a failure is counted by them.
    paths: HashSet<Vec<usize>>,
    reply: CString,
}

/// After `skip` calls whose names contain one of `names`, the next `times` return `code`.
/// `CUDA_ERROR_ILLEGAL_ADDRESS` kills the contexts instead. The name `path` stands for each call that
/// comes by a new call stack, so that a loop's million calls count as one.
struct Failure {
    names: String,
    skip: u64,
    times: u64,
    code: CUresult,
}

impl Failure {
    fn parse(text: &str) -> Self {
        let words: Vec<_> = text.split(' ').collect();
        let number = |index: usize| words[index].parse::<u64>().expect("NAMES SKIP TIMES CODE");
        Self {
            names: words[0].into(),
            skip: number(1),
            times: number(2),
            code: number(3) as CUresult,
        }
    }
}

fn call_stack() -> Vec<usize> {
    let mut frames = vec![0usize; 100];
    let depth = unsafe { libc::backtrace(frames.as_mut_ptr().cast(), frames.len() as i32) };
    frames.truncate(depth as usize);
    frames
}

impl Control {
    pub fn from_environment() -> Self {
        extern "C" fn report_leaks() {
            let live = lock().live(None);
            if !live.is_empty() {
                eprintln!("fake libcuda: leaked {}", live.join(", "));
            }
        }
        let failures =
            Vec::from_iter(std::env::var("FAKE_CUDA_FAIL").iter().map(|text| Failure::parse(text)));
        if !failures.is_empty() {
            unsafe { libc::atexit(report_leaks) };
        }
        Self { failures, ..Self::default() }
    }

    pub fn on_call(&mut self, name: &'static str) -> Option<CUresult> {
        if let Some(log) = &mut self.log {
            log.push(name);
        }
        let mut applies = |part: &str| {
            if part == "path" { self.paths.insert(call_stack()) } else { name.contains(part) }
        };
        let failure = self
            .failures
            .iter_mut()
            .find(|failure| failure.times > 0 && failure.names.split('|').any(&mut applies))?;
        if failure.skip > 0 {
            failure.skip -= 1;
            return None;
        }
        failure.times -= 1;
        if self.violations.is_none() {
            eprintln!("fake libcuda: failing {name}");
        }
        Some(failure.code)
    }

    /// Records something that the real driver might let pass, and that is a bug all the same.
    pub fn violation(&mut self, what: String) -> CUresult {
        match &mut self.violations {
            Some(violations) => violations.push(what),
            None => {
                eprintln!("fake libcuda: {what}");
                std::process::abort()
            }
        }
        CUDA_ERROR_INVALID_VALUE
    }
}

/// Runs a command. The reply has one item a line, and lasts until the next command.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fake_control(command: *const c_char) -> *const c_char {
    let command = unsafe { CStr::from_ptr(command) }.to_string_lossy();
    let mut state = lock();
    let (verb, rest) = command.split_once(' ').unwrap_or((&command, ""));
    let mut reply = String::new();
    match verb {
        "log" => reply = state.control.log.replace(Vec::new()).unwrap_or_default().join("\n"),
        "violations" => {
            reply = state.control.violations.replace(Vec::new()).unwrap_or_default().join("\n")
        }
        "live" => reply = state.live(None).join("\n"),
        "pending" => reply = state.streams.values().map(Stream::pending).sum::<usize>().to_string(),
        "pinned" => reply = state.memory.pinned_bytes().to_string(),
        "seed" => state.random.seed(rest.parse().expect("a seed")),
        "fail" => state.control.failures.push(Failure::parse(rest)),
        "heal" => {
            reply = state
                .control
                .failures
                .drain(..)
                .map(|failure| failure.times)
                .sum::<u64>()
                .to_string()
        }
        _ => panic!("unknown command {command}"),
    }
    state.control.reply = CString::new(reply).unwrap();
    state.control.reply.as_ptr()
}
