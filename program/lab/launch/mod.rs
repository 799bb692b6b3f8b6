//! What does it cost to start a kernel, and to learn that it has ended?

mod chain;
mod leftovers;
#[allow(dead_code, reason = "the example uses the rest")]
#[path = "../../../examples/mailbox/mailbox.rs"]
mod mailbox;
pub mod submit;
mod update;
mod wait;

use super::experiment::Experiment;

pub const EXPERIMENTS: &[Experiment] =
    &[chain::EXPERIMENT, submit::SUBMIT, submit::ARGUMENTS, wait::ROUND_TRIP, wait::WAITS];
