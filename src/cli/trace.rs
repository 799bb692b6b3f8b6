//! `doorbell trace`.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Common;
use super::explain::Reading;
use super::failure::{Failure, Outcome, notice, print};
use crate::report::{driver_split, files};
use crate::trace::follow::chrome::Timeline;
use crate::trace::follow::summary::{Summariser, Summary};
use crate::trace::follow::{Tracer, end_like};
use crate::trace::shim;

#[derive(clap::Args)]
pub struct Args {
    /// Write a timeline that Perfetto opens
    #[arg(long, value_name = "FILE")]
    chrome: Option<PathBuf>,
    /// Write the report here, apart from the program's own output
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(args: &Args, common: &Common) -> Outcome {
    for path in args.chrome.iter().chain(&args.output) {
        files::check_writable(path).map_err(|error| cannot_write(path, error))?;
    }
    if args.chrome.is_some() && args.chrome == args.output {
        return Err(Failure::input("--chrome and --output name the same file"));
    }
    let program = &args.command[0];
    let mut command = Command::new(program);
    command.args(&args.command[1..]);
    let traced = Tracer::new()
        .map_err(|error| Failure::check(format_args!("cannot trace: {error}")))?
        .spawn(command)
        .map_err(|error| Failure::input(format_args!("cannot run {program:?}: {error}")))?;

    // Only now, so that a mistyped command does not empty the last run's timeline.
    let mut timeline = args.chrome.as_ref().map(|path| File::create(path).map(Timeline::new));
    let mut summariser = Summariser::new(traced.start, args.reading.assume_branch);
    let status = traced.follow(|record| {
        let seen = summariser.add(record);
        timeline.iter_mut().flatten().for_each(|timeline| timeline.add(&seen));
    });
    let status =
        status.map_err(|error| Failure::check(format_args!("lost the program: {error}")))?;

    let reported = report(&summariser.finish(shim::now()), args, common);
    let charted = timeline.zip(args.chrome.as_ref()).map_or(Ok(()), |(timeline, path)| {
        timeline.and_then(Timeline::finish).map_err(|error| cannot_write(path, error))
    });
    let failures = [reported, charted].into_iter().filter_map(Result::err);
    let ours: Vec<_> = failures.map(Failure::report).collect();
    // The program's own failure matters more to a caller than ours.
    match ours.first() {
        Some(&ours) if status.success() => Ok(ours),
        _ => Ok(end_like(status)),
    }
}

fn report(summary: &Summary, args: &Args, common: &Common) -> Result<(), Failure> {
    let text = match common.json {
        true => serde_json::to_string_pretty(summary).map_err(Failure::check)? + "\n",
        false => driver_split::summary(summary, args.reading.detail()),
    };
    match &args.output {
        Some(path) => {
            files::write(path, text.as_bytes()).map_err(|error| cannot_write(path, error))
        }
        None if common.json => print(&text),
        None => {
            notice(format_args!("\n{text}"));
            Ok(())
        }
    }
}

fn cannot_write(path: &Path, error: io::Error) -> Failure {
    Failure::input(format_args!("cannot write {}: {error}", path.display()))
}
