//! A launch descriptor, field by field.

use super::commands::place;
use super::detail::Detail;
use crate::trace::explanation::{Graph, Launch};
use crate::trace::words::counted;
use doorbell_decode::arguments::{Argument, Arguments};
use doorbell_decode::qmd::Qmd;
use doorbell_host::units::bytes;

const MOST_ARGUMENTS: usize = 12;
const MOST_CHAINS: usize = 8;
/// A C++ template's name can fill a screen.
const LONGEST_NAME: usize = 140;

/// Each field's name and value.
pub fn fields(qmd: &Qmd, detail: Detail) -> Vec<(String, String)> {
    let mut fields = Vec::new();
    let mut add = |name: &str, value: String| fields.push((name.to_owned(), value));
    let does = if qmd.runs_a_kernel() { "" } else { ", which runs nothing" };
    add("kind", format!("{}{does} (QMD {})", qmd.kind, qmd.version));
    if let Some(count) = qmd.dependences.filter(|&count| count > 0) {
        add("waits", format!("to be counted down from {count}"));
    }
    if qmd.runs_a_kernel() {
        qmd.kernel.iter().for_each(|name| add("kernel", shortened(name, detail)));
        add("grid", format!("{} blocks", triple(qmd.grid)));
        qmd.cluster.iter().for_each(|&it| add("cluster", format!("{} blocks", triple(it))));
        add("block", format!("{} threads", triple(qmd.block)));
        add("shared", format!("{} for each block", bytes(qmd.shared_bytes.into())));
        add("registers", format!("{} for each thread", qmd.registers));
        add("code", place(&qmd.program));
        for buffer in
            qmd.constant_buffers.iter().filter(|it| it.index == 0 || detail == Detail::Everything)
        {
            let name = format!("constants {}", buffer.index);
            add(&name, format!("{} at {}", bytes(buffer.length), place(&buffer.place)));
        }
        match &qmd.arguments {
            Some(all) => {
                arguments(all, detail).into_iter().for_each(|(name, value)| add(&name, value))
            }
            None => add("arguments", "not among the commands".to_owned()),
        }
    }
    for release in &qmd.releases {
        let how = if release.reduces { "combine" } else { "write" };
        let to = if release.reduces { "with" } else { "to" };
        add("when done", format!("{how} {} {to} {}", release.value, place(&release.place)));
    }
    for next in &qmd.dependents {
        add(
            "when done",
            format!("{} of the descriptor at {}", next.action, place(&next.descriptor)),
        );
    }
    fields
}

/// A kernel's name if it is known, its shape, and its arguments if it has any.
pub fn brief(qmd: &Qmd, detail: Detail) -> Vec<String> {
    if !qmd.runs_a_kernel() {
        return vec!["no kernel".to_owned()];
    }
    let name = qmd.kernel.iter().map(|name| shortened(name, detail));
    let shape = format!("{} blocks of {} threads", triple(qmd.grid), triple(qmd.block));
    let values = qmd.arguments.iter().flat_map(|it| arguments(it, detail)).map(|(_, value)| value);
    let values = values.reduce(|all, value| all + "; " + &value).map(|all| format!("given {all}"));
    name.chain([shape]).chain(values.map(|it| shortened(&it, detail))).collect()
}

/// Where the descriptors that a graph's launch names lead.
pub fn chains(graph: &Graph, detail: Detail) -> Vec<String> {
    let mut lines = Vec::new();
    let most = if detail == Detail::Folded { MOST_CHAINS } else { usize::MAX };
    for chain in graph.chains.iter().take(most) {
        let (Some(first), Some(last)) = (chain.first(), chain.last()) else { continue };
        let kernels = chain.iter().filter(|it| it.qmd.runs_a_kernel()).count() as u64;
        let mut line =
            format!("{:#x} leads to {}", first.descriptor.address, counted(kernels, "kernel"));
        for next in &last.qmd.dependents {
            line += &format!(", and then to {} of {:#x}", next.action, next.descriptor.address);
        }
        lines.push(line);
        let each = |it: &Launch| {
            format!("  {:#x}: {}", it.descriptor.address, brief(&it.qmd, detail).join(", "))
        };
        lines.extend(chain.iter().filter(|_| detail == Detail::Everything).map(each));
    }
    if let rest @ 1.. = graph.chains.len().saturating_sub(most) {
        lines.push(format!("… and {rest} more, which --all lists"));
    }
    if graph.unseen > 0 {
        let count = counted(graph.unseen as u64, "descriptor");
        lines.push(format!("{count} not seen to be uploaded, and so not known"));
    }
    lines
}

fn triple([x, y, z]: [u32; 3]) -> String {
    format!("{x} × {y} × {z}")
}

fn shortened(name: &str, detail: Detail) -> String {
    match name.char_indices().nth(LONGEST_NAME).filter(|_| detail == Detail::Folded) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name.to_owned(),
    }
}

fn arguments(all: &Arguments, detail: Detail) -> Vec<(String, String)> {
    let most = if detail == Detail::Folded { MOST_ARGUMENTS } else { usize::MAX };
    let row = |(index, argument): (usize, &Argument)| {
        let name = match all.are_parameters {
            true => format!("argument {index}"),
            false => format!("arguments + {}", argument.offset),
        };
        (name, value(argument, detail))
    };
    let mut rows = Vec::from_iter(all.each.iter().enumerate().take(most).map(row));
    let rest = all.each.len() - rows.len();
    rows.extend((rest > 0).then(|| ("…".to_owned(), format!("{rest} more"))));
    rows
}

/// The bytes do not say what type they are of, so a word that could be a float is also shown as one.
fn value(Argument { bytes: data, pointers, .. }: &Argument, detail: Detail) -> String {
    let most = if detail == Detail::Folded { 4 } else { usize::MAX };
    let number = |part: &[u8]| part.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
    match (data.len(), &pointers[..]) {
        (8, [pointer]) => place(&pointer.place),
        (..=8, _) => match (number(data), as_floats(data)) {
            (number @ 0..10, _) => number.to_string(),
            (number, Some(floats)) => format!("{number:#x} ({floats})"),
            (number @ ..0x10_0000, _) => format!("{number:#x} ({number})"),
            (number, _) => format!("{number:#x}"),
        },
        (length, _) => {
            let parts: Vec<_> = match pointers.is_empty() {
                true => data.chunks(4).map(|word| format!("{:08x}", number(word))).collect(),
                false => pointers.iter().map(|it| place(&it.place)).collect(),
            };
            let (shown, rest) = parts.split_at(parts.len().min(most));
            let between = if pointers.is_empty() { " " } else { ", " };
            let more = if rest.is_empty() { "" } else { " …" };
            format!("{length} bytes with {}{more}", shown.join(between))
        }
    }
}

/// `None` unless each is a number that people might write.
fn as_floats(data: &[u8]) -> Option<String> {
    let usual = |value: f64| (1e-6..1e9).contains(&value.abs());
    let floats = Vec::from_iter(data.as_chunks().0.iter().map(|&it| f32::from_le_bytes(it)));
    let double = data
        .try_into()
        .ok()
        .map(f64::from_le_bytes)
        .filter(|&it| usual(it) && it.to_string().len() < 10);
    match floats[..] {
        [one] if data.len() == 4 && usual(one.into()) => Some(format!("{one:?} as a float")),
        [a, b] if usual(a.into()) && usual(b.into()) => Some(format!("{a:?} and {b:?} as floats")),
        _ => double.map(|it| format!("{it:?} as a double")),
    }
}
