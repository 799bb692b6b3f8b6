//! `doorbell explain -- COMMAND`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use super::super::failure::{Failure, Outcome, json, print};
use super::super::{Common, RECORDED, around, outputs};
use super::{Marked, Reading};
use crate::report::driver_split::{self, Detail};
use crate::trace::calls::ranks::Seat;
use crate::trace::command::log::ProgramLog;
use crate::trace::command::{Explained, Pattern, Picks};
use crate::trace::explanation::ProgramExplanation;
use crate::trace::follow::Tracer;
use crate::trace::recording;

const USUAL_COUNT: u64 = 20;
const MOST_CALLS: u64 = 10_000;

#[derive(clap::Args)]
#[group(id = "program", conflicts_with_all = ["scene", "recorded"])]
#[command(next_help_heading = "Options for a program")]
pub struct Args {
    /// Pick the driver functions with one of these in their names, such as Memcpy,Launch
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "command")]
    calls: Vec<Pattern>,
    /// Pick calls only while an NVTX range of this name is open
    #[arg(long, value_name = "RANGE", value_parser = Picks::parse_range, requires = "command")]
    nvtx: Option<String>,
    /// Leave out so many of the picked calls first
    #[arg(long, value_name = "N", requires = "command")]
    skip: Option<u64>,
    /// Report after so many, while the program runs on [default: 20, or with --all 10000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=MOST_CALLS), requires = "command")]
    count: Option<u64>,
    /// Write the report here, apart from the program's own output
    #[arg(long, value_name = "FILE", requires = "command")]
    output: Option<PathBuf>,
    /// A program to watch in place of a scene, and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

pub fn run(args: &Args, reading: &Reading, record: bool, common: &Common) -> Outcome {
    let file = around::own_output(args.output.as_deref(), outputs::EXPLANATION, &Seat::find());
    let files = Vec::from_iter(file.clone());
    outputs::check_around(&args.command, &files, common.json && file.is_none())?;
    let is_all = reading.detail() == Detail::Everything;
    let picks = Picks {
        patterns: args.calls.clone(),
        has_start_up: is_all,
        range: args.nvtx.clone(),
        skip: args.skip.unwrap_or(0),
        count: args.count.unwrap_or(if is_all { MOST_CALLS } else { USUAL_COUNT }),
    };
    let tracer =
        Tracer::new().map_err(|error| Failure::check(format_args!("cannot watch: {error}")))?;
    let mut program = Explained::spawn(tracer, around::command(&args.command), &picks)
        .map_err(|error| around::cannot_run(&args.command, error))?;

    let lost = |error| Failure::check(format_args!("lost the program: {error}"));
    let (mut log, status) = program.watch(&picks, reading.assume_branch).map_err(lost)?;
    // Once the program has ended, signals are this process's own again.
    let program = status.ok_or(program);
    let words = Vec::from_iter(args.command.iter().map(|word| word.to_string_lossy()));
    log.command = shlex::try_join(words.iter().map(AsRef::as_ref)).unwrap_or_default();
    let is_empty = log.calls.is_empty() && status.is_some_and(|status| !status.success());
    if is_empty && log.processes.iter().all(|process| process.setup.channels.is_empty()) {
        log.notes
            .push("With no GPU, `doorbell explain --recorded=pytorch` shows an example.".into());
    }
    let text = match record {
        true => recording::program_text(log).map_err(Failure::check),
        false => view(&log, reading, common, false),
    };
    let shown =
        text.and_then(|it| around::show(&it, file.as_ref(), is_empty, common.json || record));
    let ours = Vec::from_iter(shown.err().map(Failure::report));
    Ok(around::end(program.or_else(Explained::wait).map_err(lost)?, &ours))
}

pub fn show_recording(reading: &Reading, common: &Common) -> Outcome {
    let banner = if common.json { "" } else { RECORDED };
    print(&(banner.to_owned() + &view(&recording::program(), reading, common, true)?))?;
    Ok(ExitCode::SUCCESS)
}

fn view(
    log: &ProgramLog,
    reading: &Reading,
    common: &Common,
    recorded: bool,
) -> Result<String, Failure> {
    let result = ProgramExplanation::of(log);
    match common.json {
        true => json(&Marked { recorded, result }),
        false => Ok(driver_split::program(&result, reading.detail())),
    }
}
