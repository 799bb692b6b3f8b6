//! `doorbell trace`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use super::explain::Reading;
use super::failure::{Failure, Outcome, json, print};
use super::outputs::{self, cannot_write};
use super::{Common, RECORDED, around, trace_rates};
use crate::lab::watch::busy_gpus;
use crate::report::{driver_split, html};
use crate::trace::calls::ranks::Seat;
use crate::trace::follow::chrome::Timeline;
use crate::trace::follow::digest::Digest;
use crate::trace::follow::{Traced, Tracer, Window};
use doorbell_output::{Draft, Output};

#[derive(clap::Args)]
#[command(after_help = "In the name of an output, {host} and {rank} stand for this process's own.")]
pub struct Args {
    /// Write a timeline that Perfetto opens
    #[arg(long, value_name = "FILE")]
    chrome: Option<PathBuf>,
    /// Write the report as a page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the report here, apart from the program's own output
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Start recording after this long
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    delay: Option<Duration>,
    /// Record for this long and report, while the program runs on
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    duration: Option<Duration>,
    /// The saved run to work out savings by [default: doorbell-run.json, or else the link]
    #[arg(long, value_name = "RUN.json")]
    rates: Option<PathBuf>,
    /// Show the bundled report of a flawed PyTorch training loop, and run nothing
    #[arg(long, exclusive = true)]
    recorded: bool,
    #[command(flatten)]
    reading: Reading,
    /// The program and its arguments
    #[arg(required_unless_present = "recorded", trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

struct Files {
    timeline: Option<Output>,
    page: Option<Output>,
    report: Option<Output>,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok();
    let time = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.ok_or("give a number of seconds, such as 30 or 0.5")
}

pub fn run(args: &Args, common: &Common) -> Outcome {
    if args.recorded {
        return show_recording(common);
    }
    let seat = Seat::find();
    let files = Files::check(args, common, &seat)?;
    let rates = trace_rates::find(args.rates.as_deref())?;
    let window = Window { delay: args.delay.unwrap_or_default(), duration: args.duration };
    let mut traced = Tracer::new()
        .map_err(|error| Failure::check(format_args!("cannot trace: {error}")))?
        .spawn(around::command(&args.command), window)
        .map_err(|error| around::cannot_run(&args.command, error))?;

    let lost = |error| Failure::check(format_args!("lost the program: {error}"));
    let mut timeline = files.timeline.as_ref().map(|file| file.open().map(Timeline::new));
    let mut digest = Digest::new(traced.start, args.reading.assume_branch, rates);
    let ending = traced.record(|event| digest.add(event, timeline.iter_mut().flatten().next()));
    let ending = ending.map_err(lost)?;
    // Once the program has ended, signals are this process's own again.
    let program = ending.status.ok_or(traced);
    let mut report = digest.finish(&ending, &seat);
    report.summary.notes.extend(timeline.iter().flatten().filter_map(Timeline::note));
    // Until the program and its peers have ended, their own load cannot be told from a neighbour's.
    if ending.status.is_some() && !seat.has_peers && !report.saw_no_gpu() {
        report.summary.notes.extend(neighbours_note());
    }

    let is_empty = report.saw_no_gpu() && ending.status.is_some_and(|status| !status.success());
    let charted = timeline.zip(files.timeline.as_ref()).map_or(Ok(()), |(timeline, file)| {
        let finish = |draft: Draft| if is_empty { Ok(()) } else { draft.finish() };
        let written = timeline.and_then(Timeline::finish).and_then(finish);
        written.map_err(|error| cannot_write(file, error))
    });
    let text = match common.json {
        true => json(&report),
        false => Ok(driver_split::summary(&report, args.reading.detail())),
    };
    let shown = text.and_then(|it| around::show(&it, files.report.as_ref(), is_empty, common.json));
    let paged = files.page.as_ref().map_or(Ok(()), |file| {
        let words: Vec<_> = args.command.iter().map(|word| word.to_string_lossy()).collect();
        let page = html::trace_page(&report, &words.join(" ")).map_err(Failure::check)?;
        around::write(file, &page, is_empty)
    });
    let failures = [shown, paged, charted].into_iter().filter_map(Result::err);
    let ours: Vec<_> = failures.map(Failure::report).collect();

    Ok(around::end(program.or_else(Traced::wait).map_err(lost)?, &ours))
}

fn show_recording(common: &Common) -> Outcome {
    if common.json {
        return Err(Failure::input("the recording of `trace` is text, and has no JSON"));
    }
    print(&format!("{RECORDED}{}", include_str!("../../recordings/trace.txt")))?;
    Ok(ExitCode::SUCCESS)
}

fn neighbours_note() -> Option<String> {
    let gpus = Vec::from_iter(busy_gpus().iter().map(|index| format!("GPU {index}")));
    (!gpus.is_empty()).then(|| {
        format!(
            "Another process was busy on {} as the program ended. If the program ran there, its \
             waits include that process's time slices, and findings may be missing.",
            gpus.join(" and ")
        )
    })
}

impl Files {
    fn check(args: &Args, common: &Common, seat: &Seat) -> Result<Self, Failure> {
        let named = |path: &Option<PathBuf>, kind| around::own_output(path.as_deref(), kind, seat);
        let files = Self {
            timeline: named(&args.chrome, outputs::TIMELINE),
            page: named(&args.html, outputs::PAGE),
            report: named(&args.output, outputs::TRACE_REPORT),
        };
        let all = [&files.timeline, &files.page, &files.report];
        let all: Vec<_> = all.into_iter().flatten().cloned().collect();
        let mut inputs = args.command.clone();
        inputs.extend(args.rates.clone().map(OsString::from));
        outputs::check_around(&inputs, &all, common.json && files.report.is_none())?;
        Ok(files)
    }
}
