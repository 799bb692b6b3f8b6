//! `doorbell run`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::failure::{Failure, Outcome, json, notice, print, print_json};
use super::measure::parse_size;
use super::{Common, around, outputs};
use crate::report::run_summary;
use crate::run::summary::Summary;
use crate::run::{Runner, install};
use crate::trace::calls::ranks::Seat;
use crate::trace::shim::protocol::help::*;
use crate::trace::words::counted;
use doorbell_host::units::bytes;
use doorbell_host::usable_cpus;

#[derive(clap::Args)]
#[command(
    after_help = "In the name of the output, {host} and {rank} stand for this process's own."
)]
pub struct Args {
    /// The most threads that work on one copy [default: the CPUs, up to 16]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    threads: Option<u8>,
    /// The most memory that each process pins for staging [default: 256M]
    #[arg(long, value_name = "SIZE", value_parser = parse_pinned)]
    pinned: Option<usize>,
    /// The smallest copy to take over; 0 takes all that it can, whether or not that pays [default: 1M]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    threshold: Option<usize>,
    /// Leave copies of pageable memory to the driver
    #[arg(long)]
    no_copies: bool,
    /// Leave pinned allocations to the driver
    #[arg(long)]
    no_pinning: bool,
    /// Also speed up memcpy of pinned memory and memset of fresh pages, as in safetensors and JAX.
    /// Every other call of those takes one more jump
    #[arg(long)]
    memcpy: bool,
    /// Check every byte against the driver's own copy, and fail if one differs
    #[arg(long)]
    verify: bool,
    /// Write the summary here, apart from the program's own output
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Leave the summary off standard error
    #[arg(long, short)]
    quiet: bool,
    /// Write the library to a lasting folder, and print the environment that loads it
    /// [default: ~/.local/share/doorbell]
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["command", "output", "verify"])]
    install: Option<Option<PathBuf>>,
    /// The program and its arguments
    #[arg(required_unless_present = "install", trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

fn parse_pinned(text: &str) -> Result<usize, String> {
    let least = || format!("a staging ring needs {} at least", bytes(LEAST_PINNED as u64));
    Some(parse_size(text)?).filter(|&size| size >= LEAST_PINNED).ok_or_else(least)
}

impl Args {
    fn settings(&self, cpus: usize) -> Settings {
        Settings {
            copies: !self.no_copies,
            pinning: !self.no_pinning,
            memcpy: self.memcpy,
            verify: self.verify,
            threads: self.threads.map_or(cpus.min(DEFAULT_THREADS), usize::from),
            pinned: self.pinned.unwrap_or(DEFAULT_PINNED),
            threshold: self.threshold.unwrap_or(DEFAULT_THRESHOLD),
        }
    }
}

pub fn run(args: &Args, common: &Common) -> Outcome {
    if let Some(folder) = &args.install {
        // The programs may run where there are more CPUs than here.
        return install(folder.as_deref(), &args.settings(usize::MAX), args.quiet, common);
    }
    let (seat, settings) = (Seat::find(), args.settings(usable_cpus()));
    let file = around::own_output(args.output.as_deref(), outputs::RUN_SUMMARY, &seat);
    outputs::check_around(&args.command, file.as_slice(), common.json && file.is_none())?;
    let runner = Runner::new(&settings)
        .map_err(|error| Failure::check(format_args!("cannot preload: {error}")))?;
    let status = (runner.run(around::command(&args.command), &settings))
        .map_err(|error| around::cannot_run(&args.command, error))?;
    let summary = Summary::new(runner.tally(), &settings, &seat);
    // Dying of the program's signal would leave its folder behind.
    drop(runner);

    let text = if common.json { json(&summary)? } else { run_summary::text(&summary) };
    let is_empty = summary.saw_no_gpu() && !status.success();
    let is_silent = args.quiet && file.is_none() && !common.json;
    let shown = (!is_silent).then(|| around::show(&text, file.as_ref(), is_empty, common.json));
    let wrong = summary.verified.filter(|it| it.wrong > 0).map(|it| {
        Failure::check(format_args!(
            "--verify found wrong bytes in {}, which the driver then made again. Unless the program \
             changed that memory meanwhile, this is a fault of doorbell's or of the machine's.",
            counted(it.wrong, "copy")
        ))
    });
    let ours = wrong.into_iter().chain(shown.and_then(Result::err));
    Ok(around::end(status, &Vec::from_iter(ours.map(Failure::report))))
}

fn install(folder: Option<&Path>, settings: &Settings, quiet: bool, common: &Common) -> Outcome {
    let folder = folder.map(PathBuf::from).or_else(install::usual_folder);
    let folder = folder.ok_or_else(|| Failure::input("there is no home folder. Name a folder"))?;
    let refused = |why: &dyn std::fmt::Display| {
        Failure::input(format_args!("cannot install in {}: {why}", folder.display()))
    };
    let environment = install::install(&folder, settings).map_err(|error| refused(&error))?;
    let text = |(name, value): (_, OsString)| Some((name, value.into_string().ok()?));
    let environment: Option<Vec<_>> = environment.into_iter().map(text).collect();
    let environment = environment.ok_or_else(|| refused(&"its name is not UTF-8"))?;
    match common.json {
        true => print_json(&std::collections::BTreeMap::from_iter(environment))?,
        false => print(&String::from_iter(environment.iter().map(|(a, b)| format!("{a}={b}\n"))))?,
    }
    if !quiet {
        notice("Programs that start with this environment are helped, and print no summary.");
    }
    Ok(ExitCode::SUCCESS)
}
