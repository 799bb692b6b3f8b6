//! The `doorbell` program. It uses the library through its public API, as any other would.

mod cli;
mod lab;
mod report;
mod run;
#[cfg(test)]
mod tests;
mod trace;

fn main() -> std::process::ExitCode {
    cli::main()
}
