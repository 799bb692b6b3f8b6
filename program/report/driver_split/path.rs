//! The steps of one call, a line or a block for each.

use std::collections::HashSet;

use super::commands::{self, place};
use super::descriptor;
use super::detail::Detail;
use super::fold::{Part, fold};
use super::prose::NOT_VISIBLE;
use crate::trace::explanation::{Path, Step};
use crate::trace::scene_log::Setup;
use crate::trace::words::counted;
use doorbell_decode::effects::Effect;
use doorbell_decode::ring::{DOORBELL, ERROR_CONTAINMENT, Entry};
use doorbell_decode::tables::{Branch, CLASSES};
use doorbell_host::text::plain;
use doorbell_host::units::{bytes, seconds};

/// With more kinds of entry than this, as in a context's set-up, they get one line each.
const MOST_LISTED_ENTRIES: usize = 4;
/// The width of the columns of times and kinds.
const MARGIN: usize = 22;

/// Writes the paths of one process's calls. What it has spelt out once, it then shows in brief.
pub struct Paths<'a> {
    setup: &'a Setup,
    detail: Detail,
    text: String,
    /// The channels that have been described.
    introduced: HashSet<usize>,
    /// The sequences of methods that have been listed.
    listed: HashSet<Option<Vec<u32>>>,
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

fn runs_a_kernel(step: &Step) -> bool {
    step.effects()
        .any(|it| matches!(it, Effect::Launch { qmd: Some(qmd), .. } if qmd.runs_a_kernel()))
}

fn method_offsets(step: &Step) -> Option<Vec<u32>> {
    let Step::Entry { commands, .. } = step else { return None };
    Some(commands.methods.iter().map(|method| method.method.number).collect())
}

impl<'a> Paths<'a> {
    pub fn new(setup: &'a Setup, detail: Detail) -> Self {
        let (text, introduced, listed) = Default::default();
        Self { setup, detail, text, introduced, listed }
    }

    pub fn call(&mut self, Path { steps, graph, .. }: &Path) -> String {
        let (detail, shapes) = (self.detail, Vec::from_iter(steps.iter().map(shape)));
        let parts = match detail {
            Detail::Folded => fold(&shapes),
            Detail::Everything => (0..steps.len()).map(Part::Item).collect(),
        };
        let kinds_of_entry: HashSet<_> = steps.iter().filter_map(method_offsets).collect();
        let lists_commands = kinds_of_entry.len() <= MOST_LISTED_ENTRIES;
        // A first launch may load much, and then the launch is what the reader came for.
        let last_launch = steps.iter().rposition(runs_a_kernel);
        for part in parts {
            match part {
                Part::Item(i) => {
                    let step = &steps[i];
                    self.step(step);
                    let Step::Entry { commands, words_unseen, .. } = step else { continue };
                    let is_wanted = lists_commands || last_launch == Some(i);
                    if detail == Detail::Everything
                        || is_wanted && self.listed.insert(method_offsets(step))
                    {
                        self.below(commands::listing(commands, *words_unseen, detail));
                    } else if is_wanted {
                        // A graph's descriptors are summed up below.
                        let is_shown =
                            |it: &&Effect| graph.is_none() || !matches!(it, Effect::Launch { .. });
                        self.below(
                            step.effects().filter(is_shown).flat_map(commands::effect_in_brief),
                        );
                    }
                }
                Part::Repeats { items, period } => self.repeats(&steps[items], period),
            }
        }
        if detail == Detail::Folded && !lists_commands {
            self.line(None, "", "--all lists the commands of these entries");
        }
        if let Some(graph) = graph {
            self.line(None, "graph", "as its launches have uploaded it:");
            self.below(descriptor::chains(graph, detail));
        }
        std::mem::take(&mut self.text)
    }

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
                    text += &format!(" [{}]", hex::encode(argument));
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
            Step::Register { at, offset, name, stored } => {
                let access =
                    stored.map_or("access".to_owned(), |value| format!("store of {value:#x}"));
                let what = match name {
                    Some(name) if *offset == ERROR_CONTAINMENT => {
                        format!("{name}, which tells of errors such as ECC's")
                    }
                    _ => name.unwrap_or("which is not the doorbell").to_owned(),
                };
                let text = format!("{access} to register {offset:#x}, {what}");
                self.line(Some(*at), "register", &text);
            }
        }
    }

    fn introduce(&mut self, index: usize) {
        if !self.introduced.insert(index) {
            return;
        }
        let described = self.setup.channels.get(index).map(|c| {
            // A Jetson's driver has no branch, and its classes are the desktop's.
            let class = CLASSES.named(c.class, self.setup.branch().unwrap_or_else(Branch::newest));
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
