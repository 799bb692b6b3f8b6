//! Showing runs, and writing them to the files that were asked for.

use std::path::{Path, PathBuf};

use super::Common;
use super::failure::{Failure, notice, print};
use crate::report::{Run, csv, files, html, text};

#[derive(clap::Args, Clone, Default, PartialEq)]
pub struct Views {
    /// Write the figures as CSV
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,
    /// Write a page that opens offline
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write the run file, which `doorbell report` reads
    #[arg(long, value_name = "FILE")]
    pub save: Option<PathBuf>,
}

pub fn cannot_write(path: &Path, why: impl std::fmt::Display) -> Failure {
    Failure::input(format_args!("cannot write {}: {why}", path.display()))
}

impl Views {
    /// Fails before any work is done if a file cannot be written, or would replace one of `inputs`
    /// or another view.
    pub fn check(&self, inputs: &[PathBuf]) -> Result<(), Failure> {
        let resolve =
            |path: &PathBuf| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
        let mut taken: Vec<_> = inputs.iter().filter_map(resolve).collect();
        for path in [&self.csv, &self.html, &self.save].into_iter().flatten() {
            files::check_writable(path).map_err(|error| cannot_write(path, error))?;
            match resolve(path) {
                Some(path) if taken.contains(&path) => {
                    return Err(cannot_write(&path, "this command already reads or writes it"));
                }
                path => taken.extend(path),
            }
        }
        Ok(())
    }

    /// Prints the runs and writes the files. One that fails does not keep the others from being written.
    pub fn show(&self, runs: &[(String, Run)], common: &Common) -> Result<(), Failure> {
        let json = || {
            let each = runs
                .iter()
                .map(|(_, run)| run.to_json())
                .collect::<Result<Vec<_>, _>>()
                .map_err(|error| error.to_string())?;
            Ok::<_, String>(if let [one] = &each[..] {
                one.clone()
            } else {
                format!("[{}]\n", each.join(","))
            })
        };
        let printed = print(&match runs {
            _ if common.json => json().map_err(Failure::check)?,
            [(_, run)] => text::run_text(run),
            _ => text::comparison_text(runs),
        });
        let written = [
            write(&self.save, || json().map(String::into_bytes)),
            write(&self.csv, || csv::csv(runs).map_err(|error| error.to_string())),
            write(&self.html, || html::page(runs).map(String::into_bytes)),
        ];
        written.into_iter().fold(printed, Result::and)
    }
}

fn write(
    path: &Option<PathBuf>,
    render: impl FnOnce() -> Result<Vec<u8>, String>,
) -> Result<(), Failure> {
    let Some(path) = path else { return Ok(()) };
    files::write(path, &render().map_err(|why| cannot_write(path, why))?)
        .map_err(|why| cannot_write(path, why))?;
    notice(format_args!("Wrote {}", path.display()));
    Ok(())
}
