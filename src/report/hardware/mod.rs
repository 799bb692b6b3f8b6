//! Views of the hardware, and findings about it.

mod diagnosis;
mod text;

pub use diagnosis::{Cuda, Diagnosis, Fact, Finding, Observed, diagnose};
pub use text::{Section, diagnosis_text, diagnosis_text_or, machine_text, sections};

use crate::platform::pci::Link;

/// `Gen4 (16 GT/s)`.
fn speed_name(speed_gts: f64) -> String {
    match Link::generation(speed_gts) {
        Some(generation) => format!("Gen{generation} ({speed_gts} GT/s)"),
        None => format!("{speed_gts} GT/s"),
    }
}
