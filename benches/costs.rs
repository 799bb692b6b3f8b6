//! The four costs under criterion: the experiments of `doorbell bench`, at their headline sizes.
//!
//! `cargo bench --bench costs -- staging` runs one cost. Criterion reports each figure as a time.

#[allow(dead_code, unused_imports, reason = "the program and its unit tests use the rest")]
#[path = "../program/lab/mod.rs"]
mod lab;
mod runner;

fn main() -> std::process::ExitCode {
    let of_a_cost = lab::experiments().filter(|experiment| !experiment.headline_sizes.is_empty());
    runner::run(&Vec::from_iter(of_a_cost.copied()))
}
