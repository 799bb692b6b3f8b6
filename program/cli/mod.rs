//! Arguments and progress.

mod around;
mod bench;
mod explain;
mod failure;
mod flow;
mod inspect;
mod measure;
mod outputs;
mod overview;
mod pipeline;
mod report;
mod run;
mod trace;
mod trace_rates;
mod views;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use failure::Failure;

/// It heads whatever is shown of a bundled recording that is not a run.
const RECORDED: &str = "RECORDED on another machine. Nothing below ran here.\n\n";

#[derive(Parser)]
#[command(
    version,
    about,
    after_help = "With no command, it inspects the machine, measures the four costs, gives advice, and \
                  writes doorbell-report.html and doorbell-run.json."
)]
struct Cli {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    overview: overview::Args,
    #[command(subcommand)]
    command: Option<Command>,
}

/// The options that every command takes.
#[derive(clap::Args)]
struct Common {
    /// Write the result to standard output as JSON
    #[arg(long, global = true)]
    json: bool,
    /// The GPU to use, as CUDA numbers them
    #[arg(long, global = true, value_name = "N", default_value_t = 0)]
    device: usize,
}

#[derive(Subcommand)]
enum Command {
    /// Run the full sweeps
    Bench(bench::Args),
    /// Show the GPUs, their links and what stands between them and the CPU
    Inspect(inspect::Args),
    /// Show what the driver does for one small operation, or for your own program's calls
    Explain(explain::Args),
    /// Find what any CUDA program loses in talking to the GPU: the line, the cause and the saving
    Trace(trace::Args),
    /// Make any CUDA program's large copies faster, with no change to it
    Run(run::Args),
    /// Copy up, compute and copy down, in every memory mode
    Pipeline(pipeline::Args),
    /// Stream samples through GPU blocks
    Flow(flow::Args),
    /// Show saved runs, side by side if there are several
    Report(report::Args),
}

/// Runs the program.
pub fn main() -> ExitCode {
    let Cli { common, overview, command } = Cli::parse();
    let outcome = match command {
        None => overview::run(&overview, &common),
        Some(_) if overview != overview::Args::default() => {
            Err(Failure::input("a command's options go after its name"))
        }
        Some(Command::Bench(args)) => bench::run(&args, &common),
        Some(Command::Inspect(args)) => inspect::run(&args, &common),
        Some(Command::Explain(args)) => explain::run(&args, &common),
        Some(Command::Trace(args)) => trace::run(&args, &common),
        Some(Command::Run(args)) => run::run(&args, &common),
        Some(Command::Pipeline(args)) => pipeline::run(&args, &common),
        Some(Command::Flow(args)) => flow::run(&args, &common),
        Some(Command::Report(args)) => report::run(&args, &common),
    };
    outcome.unwrap_or_else(Failure::report)
}
