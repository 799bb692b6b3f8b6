//! `doorbell trace`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use super::Common;
use super::explain::Reading;
use super::failure::{Failure, Outcome, notice, print};
use super::outputs::{self, cannot_write, output};
use crate::report::driver_split;
use crate::trace::follow::chrome::Timeline;
use crate::trace::follow::summary::{Summariser, Summary};
use crate::trace::follow::{Tracer, end_like};
use crate::trace::shim;
use doorbell_output::{Draft, Output};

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
    let chrome = args.chrome.as_deref().map(|path| output(path, outputs::TIMELINE));
    let file = args.output.as_deref().map(|path| output(path, outputs::TRACE_REPORT));
    let all = Vec::from_iter(chrome.iter().chain(&file).cloned());
    outputs::check_around(&args.command, &all, common.json && file.is_none())?;
    let program = &args.command[0];
    let mut command = Command::new(program);
    command.args(&args.command[1..]);
    let traced = Tracer::new()
        .map_err(|error| Failure::check(format_args!("cannot trace: {error}")))?
        .spawn(command)
        .map_err(|error| Failure::input(format_args!("cannot run {program:?}: {error}")))?;

    let mut timeline = chrome.as_ref().map(|chrome| chrome.open().map(Timeline::new));
    let mut summariser = Summariser::new(traced.start, args.reading.assume_branch);
    let status = traced.follow(|record| {
        let seen = summariser.add(record);
        timeline.iter_mut().flatten().for_each(|timeline| timeline.add(&seen));
    });
    let status =
        status.map_err(|error| Failure::check(format_args!("lost the program: {error}")))?;

    let summary = summariser.finish(shim::now());
    // A program that fails before it reaches the GPU, as on a mistyped script, replaces nothing.
    let is_empty = summary.kinds.is_empty() && !status.success();
    let reported = report(&summary, file.as_ref(), is_empty, args, common);
    let charted = timeline.zip(chrome).map_or(Ok(()), |(timeline, chrome)| {
        let finish = |draft: Draft| if is_empty { Ok(()) } else { draft.finish() };
        let written = timeline.and_then(Timeline::finish).and_then(finish);
        written.map_err(|error| cannot_write(&chrome, error))
    });
    let failures = [reported, charted].into_iter().filter_map(Result::err);
    let ours: Vec<_> = failures.map(Failure::report).collect();
    // The program's own failure matters more to a caller than ours.
    match ours.first() {
        Some(&ours) if status.success() => Ok(ours),
        _ => Ok(end_like(status)),
    }
}

fn report(
    summary: &Summary,
    file: Option<&Output>,
    is_empty: bool,
    args: &Args,
    common: &Common,
) -> Result<(), Failure> {
    let text = match common.json {
        true => serde_json::to_string_pretty(summary).map_err(Failure::check)? + "\n",
        false => driver_split::summary(summary, args.reading.detail()),
    };
    match file {
        Some(file) if is_empty && file.would_replace() => {
            notice(format_args!("\n{text}Left {} as it was.", file.name()));
            Ok(())
        }
        Some(file) => file.write(text.as_bytes()).map_err(|error| cannot_write(file, error)),
        None if common.json => print(&text),
        None => {
            notice(format_args!("\n{text}"));
            Ok(())
        }
    }
}
