//! `doorbell inspect`.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::failure::{Failure, Outcome, notice, print, print_json};
use super::outputs;
use super::{Common, RECORDED};
use crate::report::files;
use doorbell_machine::Machine;
use doorbell_machine::diagnosis::{Diagnosis, Observed, diagnose};
use doorbell_machine::text::{diagnosis_text, machine_text};
use doorbell_machine::tree::Tree;

#[derive(clap::Args)]
pub struct Args {
    /// Describe another machine: lspci's output, - for standard input, or a folder that holds
    /// sys/ and proc/
    #[arg(long, value_name = "PATH")]
    from: Option<PathBuf>,
    /// Also copy the files that were read into this new folder, without serial numbers
    #[arg(long, value_name = "FOLDER")]
    save: Option<PathBuf>,
    /// Describe the machine of the bundled recording
    #[arg(long, conflicts_with_all = ["from", "save"])]
    recorded: bool,
}

#[derive(serde::Serialize)]
struct Output {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    recorded: bool,
    #[serde(flatten)]
    machine: Machine,
    #[serde(flatten)]
    diagnosis: Diagnosis,
}

pub fn run(args: &Args, common: &Common) -> Outcome {
    let save = args.save.as_deref();
    if save.is_some_and(|folder| folder.as_os_str() == "-") {
        return Err(Failure::input(
            "--save writes a folder, and - is standard output. Name a folder",
        ));
    }
    outputs::check(
        args.from.as_deref().map(outputs::input).into_iter().collect(),
        &[],
        common.json,
    )?;
    let machine = match args.from.as_deref() {
        None if args.recorded => recorded_machine()?,
        None => read_tree(&Tree::live(), save)?,
        Some(path) if path.as_os_str() != "-" && path.is_dir() => {
            read_tree(&Tree::open(path).map_err(|error| cannot_read(path, error))?, save)?
        }
        Some(path) => read_text(path, save)?,
    };
    let diagnosis = diagnose(&machine, &Observed::default());
    if common.json {
        print_json(&Output { recorded: args.recorded, machine, diagnosis })?;
        return Ok(ExitCode::SUCCESS);
    }
    let banner = if args.recorded { RECORDED } else { "" };
    print(&format!("{banner}{}{}", machine_text(&machine), diagnosis_text(&diagnosis)))?;
    if args.from.is_none() && machine.gpus.is_empty() && machine.tegra.is_none() {
        notice("`doorbell inspect --recorded` shows a machine that has a GPU.");
    }
    Ok(ExitCode::SUCCESS)
}

fn recorded_machine() -> Result<Machine, Failure> {
    let run = files::bundled_run().map_err(Failure::check)?;
    run.hardware
        .ok_or_else(|| Failure::check("the bundled recording does not describe its machine"))
}

fn read_tree(tree: &Tree, save: Option<&Path>) -> Result<Machine, Failure> {
    let machine = Machine::from_tree(tree);
    if let Some(folder) = save {
        let name = folder.display();
        tree.save(folder)
            .map_err(|e| Failure::input(format_args!("cannot save to {name}: {e}")))?;
        notice(format_args!("Saved. `doorbell inspect --from {name}` reads it on any machine."));
    }
    Ok(machine)
}

fn read_text(path: &Path, save: Option<&Path>) -> Result<Machine, Failure> {
    let text = files::read(path).map_err(|error| cannot_read(path, error))?;
    if save.is_some() {
        return Err(Failure::input(
            "--save copies sys/ and proc/, which lspci's text does not hold",
        ));
    }
    Machine::from_lspci(&text).map_err(|error| cannot_read(path, error))
}

fn cannot_read(path: &Path, why: impl Display) -> Failure {
    let name = if path.as_os_str() == "-" { Path::new("standard input") } else { path };
    Failure::input(format_args!("cannot read {}: {why}", name.display()))
}
