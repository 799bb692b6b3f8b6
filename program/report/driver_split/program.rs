//! A user's program: the path of each picked call, under its line of source.

use std::collections::HashSet;

use super::detail::Detail;
use super::path::Paths;
use super::prose::{notes, paragraph};
use super::scene::totals;
use crate::trace::explanation::{Buffer, ExplainedCall, ProgramExplanation};
use crate::trace::words::counted;
use doorbell_host::text::plain;
use doorbell_host::units::{bytes, seconds};

/// The lines that are kept from the start and the end of a long call.
const FIRST_LINES: usize = 90;
const LAST_LINES: usize = 30;
const MOST_OTHER_CALLS: usize = 5;

pub fn program(seen: &ProgramExplanation, detail: Detail) -> String {
    let mut text = plain(&format!("doorbell explain: {}", seen.command)) + "\n";
    let driver = seen.driver.iter().map(|version| format!("driver {version}"));
    let machine = Vec::from_iter(seen.gpu.iter().cloned().chain(driver));
    text.extend((!machine.is_empty()).then(|| paragraph("", &machine.join(", "))));
    text.extend(other_ioctls(seen, detail).map(|it| format!("\n{}", paragraph("", &it))));

    let threads = HashSet::<_>::from_iter(seen.calls.iter().map(|call| call.thread));
    let mut paths = Vec::from_iter(seen.processes.iter().map(|it| Paths::new(&it.setup, detail)));
    // Nothing is said twice.
    let (mut buffers, mut said) = (HashSet::new(), HashSet::new());
    for (index, call) in seen.calls.iter().enumerate() {
        let id = seen.processes[call.process].id;
        let whose =
            (threads.len() > 1).then(|| format!(", in thread {} of process {id}", call.thread));
        text +=
            &format!("\n{}. {}\n", index + 1, plain(&(title(call) + &whose.unwrap_or_default())));
        text.extend(call.buffers.iter().filter(|&it| buffers.insert(it)).map(buffer));
        text += &shortened(&paths[call.process].call(&call.path), detail);
        let failed = call.error.as_ref().map_or(String::new(), |error| format!("{error}; "));
        let done = plain(&format!("{failed}{}", totals(&call.counts)));
        text += &format!("{:>10}  {:<8}  {done}\n", seconds(call.watched_seconds), "done");
        let remarks = call.shows.iter().filter(|&it| said.insert(it)).chain(&call.notes);
        text.extend(remarks.map(|remark| paragraph("   ", remark)));
    }
    text + &notes(&seen.notes)
}

fn title(call: &ExplainedCall) -> String {
    let mut title = call.name.clone();
    title.extend(call.bytes.map(|size| format!(" of {}", bytes(size))));
    title.extend(call.site.as_ref().map(|site| format!(", at {site}")));
    title
}

fn buffer(Buffer { name, start, length, made_by, site }: &Buffer) -> String {
    let at = site.as_ref().map_or(String::new(), |site| format!(" at {site}"));
    plain(&format!("   {name} is {} at {start:#x}, from {made_by}{at}", bytes(*length))) + "\n"
}

fn other_ioctls(seen: &ProgramExplanation, detail: Detail) -> Option<String> {
    let all = seen.other_ioctls.iter().map(|it| it.ioctls).reduce(u64::saturating_add)?;
    let most = if detail == Detail::Folded { MOST_OTHER_CALLS } else { usize::MAX };
    let each = seen.other_ioctls.iter().take(most);
    let each = each
        .map(|it| format!("{} in {}", it.ioctls, it.call.as_deref().unwrap_or("no known call")));
    let channels = seen.processes.iter().map(|it| it.setup.channels.len() as u64).sum();
    Some(format!(
        "Folded: start-up and the calls that were not picked made {} ({}). The program has {}. --all \
         or --calls shows those calls.",
        counted(all, "ioctl"),
        Vec::from_iter(each).join(", "),
        counted(channels, "channel")
    ))
}

fn shortened(path: &str, detail: Detail) -> String {
    let lines = Vec::from_iter(path.split_inclusive('\n'));
    match lines.len().saturating_sub(FIRST_LINES + LAST_LINES) {
        left_out @ 2.. if detail == Detail::Folded => format!(
            "{}{:>10}  {:<8}  {left_out} more lines, which --all shows\n{}",
            lines[..FIRST_LINES].concat(),
            "",
            "…",
            lines[lines.len() - LAST_LINES..].concat()
        ),
        _ => path.to_owned(),
    }
}
