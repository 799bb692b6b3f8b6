//! How a command ends: its output, its message and its exit status.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use doorbell_host::text::plain;

pub type Outcome = Result<ExitCode, Failure>;

#[derive(Debug)]
pub struct Failure {
    status: u8,
    message: String,
}

impl Failure {
    /// A measurement or a data check failed.
    pub fn check(message: impl Display) -> Self {
        Self { status: 1, message: message.to_string() }
    }

    /// The arguments or the input are wrong.
    pub fn input(message: impl Display) -> Self {
        Self { status: 2, message: message.to_string() }
    }

    /// There is no usable driver or GPU.
    pub fn no_gpu(message: impl Display) -> Self {
        Self { status: 3, message: message.to_string() }
    }

    /// Adds `command`, which shows a recording, to the failure that there is no GPU.
    pub fn or_see(mut self, command: &str) -> Self {
        if self.status == 3 {
            self.message += &format!("\n`{command}` shows what another machine measured.");
        }
        self
    }

    pub fn report(self) -> ExitCode {
        notice(format_args!("doorbell: {}", self.message));
        ExitCode::from(self.status)
    }
}

/// Writes a line to standard error.
pub fn notice(message: impl Display) {
    for line in message.to_string().lines() {
        let _ = writeln!(io::stderr(), "{}", plain(line));
    }
}

/// Writes to standard output. A reader that has gone, such as `head`, is no failure.
pub fn print(text: &str) -> Result<(), Failure> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::input(format_args!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes `value` to standard output as JSON.
pub fn print_json(value: &impl serde::Serialize) -> Result<(), Failure> {
    print(&json(value)?)
}

pub fn json(value: &impl serde::Serialize) -> Result<String, Failure> {
    Ok(serde_json::to_string_pretty(value).map_err(Failure::check)? + "\n")
}
