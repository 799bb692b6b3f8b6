//! The steps of one call, a line or a block for each.

use std::collections::HashSet;

use super::commands::{self, place};
use super::detail::Detail;
use super::fold::{Part, fold};
use super::prose::NOT_VISIBLE;
use crate::trace::explanation::{Explanation, Step};
use crate::trace::scene_log::hex;
use crate::trace::words::counted;
use doorbell_decode::effects::Effect;
use doorbell_decode::ring::{DOORBELL, Entry};
use doorbell_decode::tables::CLASSES;
use doorbell_host::text::plain;
use doorbell_host::units::{bytes, seconds};

/// With more kinds of entry than this, as in a context's set-up, they get one line each.
const MOST_LISTED_ENTRIES: usize = 4;
/// The width of the columns of times and kinds.
const MARGIN: usize = 22;

pub fn path(seen: &Explanation, steps: &[Step], detail: Detail) -> String {
    let shapes: Vec<_> = steps.iter().map(shape).collect();
    let parts = match detail {
        Detail::Folded => fold(&shapes),
        Detail::Everything => (0..steps.len()).map(Part::Item).collect(),
    };
    let kinds_of_entry: HashSet<_> = steps.iter().filter_map(method_offsets).collect();
    let lists_commands = kinds_of_entry.len() <= MOST_LISTED_ENTRIES;

    let mut page = Page { seen, text: String::new(), introduced: HashSet::new() };
    let mut listed = HashSet::new();
    for part in parts {
        match part {
            Part::Item(i) => {
                let step = &steps[i];
                page.step(step);
                let Step::Entry { commands, words_unseen, .. } = step else { continue };
                if detail == Detail::Everything
                    || lists_commands && listed.insert(method_offsets(step))
                {
                    page.below(commands::listing(commands, *words_unseen, detail));
                } else if lists_commands {
                    page.below(step.effects().map(commands::effect));
                }
            }
            Part::Repeats { items, period } => page.repeats(&steps[items], period),
        }
    }
    if detail == Detail::Folded && !lists_commands {
        page.line(None, "", "--all lists the commands of these entries");
    }
    page.text
}

/// What must be equal for one step to count as a repeat of another.
fn shape(step: &Step) -> String {
    match step {
        Step::Ioctl { node, ioctl, error, .. } => {
            format!("{node} {} {:?} {error:?}", ioctl.label(), ioctl.status)
        }
        Step::Mmap { node, length, error, .. } => format!("mmap {node} {length} {error:?}"),
        Step::Entry { words, .. } => {
            let source = step.effects().find_map(|effect| match effect {
                Effect::Copy { source, .. } => source.region.as_ref(),
                _ => None,
            });
            format!("entry {words} {:?} {source:?}", method_offsets(step))
        }
        Step::Doorbell { .. } => "doorbell".to_owned(),
        Step::Register { offset, .. } => format!("register {offset}"),
    }
}

fn method_offsets(step: &Step) -> Option<Vec<u32>> {
    let Step::Entry { commands, .. } = step else { return None };
    Some(commands.methods.iter().map(|method| method.method.number).collect())
}

struct Page<'a> {
    seen: &'a Explanation,
    text: String,
    /// The channels that have been described.
    introduced: HashSet<usize>,
}

impl Page<'_> {
    fn line(&mut self, at: Option<f64>, kind: &str, text: &str) {
        let at = at.map(seconds).unwrap_or_default();
        self.text += &format!("{at:>10}  {kind:<8}  {}\n", plain(text));
    }

    fn below(&mut self, lines: impl IntoIterator<Item = String>) {
        for line in lines {
            self.text += &format!("{:MARGIN$}  {}\n", "", plain(&line));
        }
    }

    fn step(&mut self, step: &Step) {
        match step {
            Step::Ioctl { at, seconds: time, node, ioctl, place: memory, error, argument } => {
                let mut text = format!("{node} {}", ioctl.label());
                text.extend(ioctl.length.map(|length| format!(", {}", bytes(length))));
                text.extend(memory.as_ref().map(|memory| format!(" at {}", place(memory))));
                if ioctl.request.name.is_none() && !argument.is_empty() {
                    text += &format!(" [{}]", hex::digits(argument));
                }
                let status = error.clone().or(ioctl.status.map(|status| status.to_string()));
                let status = status.unwrap_or("ok".to_owned());
                self.line(Some(*at), "ioctl", &format!("{text}: {status}, {}", seconds(*time)));
            }
            Step::Mmap { at, seconds: time, node, length, holds_doorbell, error } => {
                let what = if *holds_doorbell { ", the doorbell's page" } else { "" };
                let (size, status) = (bytes(*length), error.as_deref().unwrap_or("ok"));
                let text = format!("{node}, {size}{what}: {status}, {}", seconds(*time));
                self.line(Some(*at), "mmap", &text);
            }
            Step::Entry { at, channel, slot, raw, pushbuffer, words, .. } => {
                self.introduce(*channel);
                let what = match (pushbuffer, Entry::decode(*raw, 0)) {
                    (Some(at), _) => {
                        format!("{} at {}", counted((*words).into(), "word"), place(at))
                    }
                    (_, Entry::SetBase(base)) => format!("later entries count from {base:#x}"),
                    _ => format!("control entry {raw:#018x}"),
                };
                self.line(*at, "entry", &format!("channel {channel}, slot {slot}: {what}"));
            }
            Step::Doorbell { at, token, channel } => {
                let mut text = format!("store to register {DOORBELL:#x}");
                text.extend(token.map(|token| format!(": token {token:#x}")));
                text.extend(channel.map(|channel| format!(", which is channel {channel}")));
                self.line(Some(*at), "doorbell", &text);
            }
            Step::Register { at, offset, stored } => {
                let access =
                    stored.map_or("access".to_owned(), |value| format!("store of {value:#x}"));
                let text = format!("{access} to register {offset:#x}, which is not the doorbell");
                self.line(Some(*at), "register", &text);
            }
        }
    }

    fn introduce(&mut self, index: usize) {
        if !self.introduced.insert(index) {
            return;
        }
        let described = self.seen.channels.get(index).zip(self.seen.branch).map(|(c, branch)| {
            let class = CLASSES.named(c.class, branch);
            format!("{class}, with a ring of {} slots at {:#x}", c.slots, c.ring)
        });
        let text = format!("{index} is {}", described.as_deref().unwrap_or(NOT_VISIBLE));
        self.line(None, "channel", &text);
    }

    fn repeats(&mut self, steps: &[Step], period: usize) {
        let of = if period == 1 { "step".to_owned() } else { format!("{period} steps") };
        let mut text = format!("{} more like the last {of}", steps.len());
        let in_kernel = steps.iter().filter_map(|step| match step {
            Step::Ioctl { seconds, .. } | Step::Mmap { seconds, .. } => Some(*seconds),
            _ => None,
        });
        text.extend(in_kernel.reduce(|a, b| a + b).map(|sum| format!(", {} in all", seconds(sum))));
        self.line(None, "…", &text);
    }
}
