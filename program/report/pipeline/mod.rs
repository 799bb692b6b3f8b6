//! Views of the pipeline's records.

mod chrome;
mod tables;
mod text;

pub use chrome::chrome;
pub use tables::{COLUMNS, energy, frames, mode_name, modes, percent, shows, workload};
pub use text::text;
