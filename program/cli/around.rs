//! What `trace` and `run` have in common, as commands that stand around another program.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};

use super::failure::{Failure, notice, print};
use super::outputs::{cannot_write, output};
use crate::trace::calls::ranks::Seat;
use crate::trace::follow::end_like;
use doorbell_output::{Kind, Output};

/// `words` has the program's name at least.
pub fn command(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

pub fn cannot_run(words: &[OsString], error: std::io::Error) -> Failure {
    Failure::input(format_args!("cannot run {:?}: {error}", words[0]))
}

/// The output at `path`, with this process's host and rank filled in.
pub fn own_output(path: Option<&Path>, kind: Kind, seat: &Seat) -> Option<Output> {
    let path = path?;
    let is_stream = path.as_os_str() == "-" || path.starts_with("/dev");
    if seat.has_peers && seat.fill(path) == path && !is_stream {
        let path = path.display();
        notice(format_args!("doorbell: if every rank writes {path}, put {{rank}} in it."));
    }
    Some(output(&seat.fill(path), kind))
}

/// Sends a report to its file, or else JSON to standard output and text to standard error.
pub fn show(text: &str, file: Option<&Output>, is_empty: bool, json: bool) -> Result<(), Failure> {
    if file.map_or(!json, |file| is_empty && file.would_replace()) {
        notice(format_args!("\n{text}"));
    }
    match file {
        Some(file) => write(file, text, is_empty),
        None if json => print(text),
        None => Ok(()),
    }
}

/// A program that fails before it reaches the GPU, as on a mistyped script, replaces nothing.
pub fn write(file: &Output, text: &str, is_empty: bool) -> Result<(), Failure> {
    if is_empty && file.would_replace() {
        notice(format_args!("Left {} as it was.", file.name()));
        return Ok(());
    }
    file.write(text.as_bytes()).map_err(|error| cannot_write(file, error))
}

/// The program's own failure matters more to a caller than ours.
pub fn end(program: ExitStatus, ours: &[ExitCode]) -> ExitCode {
    match ours.first() {
        Some(&ours) if program.success() => ours,
        _ => end_like(program),
    }
}
