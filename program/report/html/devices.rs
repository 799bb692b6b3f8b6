//! Each GPU's copies, alone and all at once.

use super::blocks::Blocks;
use super::shown::Shown;
use crate::report::devices::tables::{gpus, rates, verdict};
use doorbell_run::figures::devices::DIRECTIONS;

pub fn section(runs: &[Shown<'_>], blocks: &mut Blocks) {
    blocks.each(runs, |shown, blocks| {
        let Some(gpus) = gpus(shown.run) else { return };
        blocks.intro(
            "Each GPU copies pinned memory alone, and then while all the others do. A ratio well \
             under 1 shows that they share something. ± is half the range from the 10th to the 90th \
             percentile.",
        );
        blocks.table(Some(gpus));
        for way in &DIRECTIONS {
            blocks.table(rates(shown.run, way));
            verdict(shown.run, way).into_iter().for_each(|said| blocks.paragraph(said));
        }
    });
}
