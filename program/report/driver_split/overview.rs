//! The table of all scenes.

use super::prose::{notes, or_not_visible};
use crate::report::terminal::table;
use doorbell_host::units::seconds;
use doorbell_run::SceneCounts;

pub const HEADER: [&str; 6] =
    ["scene", "time", "ioctls", "doorbells", "command words", "interrupts"];

/// A row's cells under [`HEADER`], not yet escaped for any medium.
pub fn cells(row: &SceneCounts) -> Vec<String> {
    let mut cells = vec![row.scene.clone()];
    match &row.counts {
        Some(c) => {
            cells.push(seconds(c.seconds));
            cells
                .extend([c.ioctls, c.doorbells, c.command_words, c.interrupts].map(or_not_visible));
        }
        None => cells.extend(["skipped", "", "", "", ""].map(String::from)),
    }
    cells
}

/// The table, then why any scene was skipped or any count is not visible.
pub fn overview(rows: &[SceneCounts]) -> String {
    let mut remarks = Vec::new();
    for row in rows {
        let skipped = row.skipped.iter().map(|why| format!("{} was skipped: {why}", row.scene));
        for remark in skipped.chain(row.notes.iter().cloned()) {
            if !remarks.contains(&remark) {
                remarks.push(remark);
            }
        }
    }
    table(&HEADER, 1, rows.iter().map(cells)) + &notes(&remarks)
}
