//! `doorbell report`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::Common;
use super::failure::{Failure, Outcome};
use super::outputs::{RUN, cannot_write, input, output};
use super::views::Views;
use crate::report::files::{bundled_run, read_run};
use doorbell_run::Run;

#[derive(clap::Args)]
pub struct Args {
    /// Run files, or - for standard input
    #[arg(value_name = "RUN.json", required_unless_present = "bundled")]
    runs: Vec<PathBuf>,
    /// Put the bundled recording first
    #[arg(long)]
    bundled: bool,
    #[command(flatten)]
    views: Views,
}

/// What stands for a recording where a run has its file's name.
pub const BUNDLED: &str = "the bundled recording";

pub fn bundled() -> Result<(String, Run), Failure> {
    Ok((BUNDLED.into(), bundled_run().map_err(Failure::check)?))
}

pub fn run(args: &Args, common: &Common) -> Outcome {
    args.views.check(args.runs.iter().map(|path| input(path)).collect(), common)?;
    let read =
        |path: &PathBuf| Ok((path.display().to_string(), read_run(path).map_err(Failure::input)?));
    let runs = args
        .bundled
        .then(bundled)
        .into_iter()
        .chain(args.runs.iter().map(read))
        .collect::<Result<Vec<_>, _>>()?;
    if let Some(path) = &args.views.save {
        check_save(path, &runs)?;
    }
    args.views.show(&runs, common).map(|()| ExitCode::SUCCESS)
}

/// This command measures nothing, so a run that it replaced would be lost for a copy of another,
/// as by `report --save *.json`.
fn check_save(path: &Path, runs: &[(String, Run)]) -> Result<(), Failure> {
    let [(_, run)] = runs else {
        return Err(Failure::input("--save writes one run, and several were given"));
    };
    let (save, json) = (output(path, RUN), |run: &Run| run.to_json().ok());
    match save.would_replace().then(|| read_run(path)) {
        Some(Ok(earlier)) if json(&earlier) != json(run) => {
            Err(cannot_write(&save, "it holds another run. Name another file, or remove it first"))
        }
        _ => Ok(()),
    }
}
