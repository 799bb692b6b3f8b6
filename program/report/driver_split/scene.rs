//! One scene: the path of each of its calls, its counts, and what it shows.

use super::detail::Detail;
use super::path::Paths;
use super::prose::{NOT_VISIBLE, notes, paragraph};
use crate::report::terminal::table;
use crate::trace::explanation::{Explanation, Visible};
use crate::trace::scene_log::Cost;
use crate::trace::words::counted;
use doorbell_host::text::plain;
use doorbell_host::units::{bytes, seconds};

pub fn scene(seen: &Explanation, detail: Detail) -> String {
    let mut text = format!("{}: {}\n", seen.scene.name(), seen.scene.title());
    let driver = seen.driver.iter().map(|version| format!("driver {version}"));
    let machine: Vec<_> = seen.gpu.iter().cloned().chain(driver).collect();
    text += &paragraph("", &machine.join(", "));
    for buffer in &seen.buffers {
        let (name, size) = (plain(&buffer.name), bytes(buffer.length));
        text += &format!("{name}: {size} at {:#x}\n", buffer.start);
    }
    let mut paths = Paths::new(&seen.setup, detail);
    for call in &seen.calls {
        text += &format!("\n{}\n", plain(&call.name));
        text += &paths.call(&call.path);
        let unwatched = if call.cost_is_unwatched { "unwatched: " } else { "" };
        let end = seconds(call.watched_seconds);
        text += &format!("{end:>10}  {:<8}  {unwatched}{}\n", "done", cost(&call.cost));
    }
    text += &tables(seen);
    if let Some(counts) = &seen.counts {
        text += &format!("\n{}", paragraph("", &format!("In all: {}.", totals(&counts.into()))));
    }
    if !seen.shows.is_empty() {
        text += &format!("\n{}", paragraph("", &seen.shows.join(" ")));
    }
    text + &notes(&seen.notes)
}

fn count_of(count: Option<u64>, noun: &str) -> String {
    match count {
        Some(count) => counted(count, noun),
        None => format!("{} {NOT_VISIBLE}", counted(0, noun).trim_start_matches("0 ")),
    }
}

fn cost(cost: &Cost) -> String {
    format!(
        "{}, with {} of CPU time, {}, {}",
        seconds(cost.seconds),
        seconds(cost.cpu_seconds),
        counted(cost.page_faults, "page fault"),
        count_of(cost.interrupts, "interrupt")
    )
}

pub(super) fn totals(counts: &Visible) -> String {
    let all = [
        count_of(counts.ioctls, "ioctl"),
        count_of(counts.mmaps, "mmap"),
        count_of(counts.ring_entries, "ring entry"),
        count_of(counts.command_words, "command word"),
        count_of(counts.doorbells, "doorbell"),
    ];
    all.join(", ")
}

/// The results of `hello`, `bar` and `fault`.
fn tables(seen: &Explanation) -> String {
    let section = |header: &[&str], text_columns, rows: Vec<Vec<String>>| match rows.is_empty() {
        true => String::new(),
        false => format!("\n{}", table(header, text_columns, rows)),
    };
    let cards = seen.cards.iter().cloned().map(|card| {
        vec![card.node, card.address, card.id, bytes(card.register_bytes), bytes(card.window_bytes)]
    });
    let loads = seen.loads.iter().map(|load| {
        let time = load.nanoseconds.map_or(NOT_VISIBLE.to_owned(), |time| seconds(time / 1e9));
        vec![load.memory.clone(), time]
    });
    let results = seen.results.iter().cloned();
    let results = results.map(|r| vec![r.process, r.step, r.error.unwrap_or("ok".to_owned())]);
    section(&["node", "address", "id", "registers", "memory window"], 3, cards.collect())
        + &section(&["memory", "one load"], 1, loads.collect())
        + &section(&["process", "step", "result"], 3, results.collect())
}
