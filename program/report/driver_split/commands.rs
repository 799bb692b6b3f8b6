//! The commands of one ring entry: each method with its data, and what it sets off.

use std::mem::discriminant;

use super::descriptor;
use super::detail::Detail;
use super::fold::{Part, fold};
use super::prose::NOT_VISIBLE;
use crate::trace::explanation::is_yours;
use crate::trace::words::counted;
use doorbell_decode::commands::{Commands, Method};
use doorbell_decode::effects::{Effect, Place};
use doorbell_host::units::bytes;

pub fn listing(commands: &Commands, words_unseen: u32, detail: Detail) -> Vec<String> {
    let methods = &commands.methods;
    let shape = |method: &Method| {
        let kinds = method.effects.iter().map(|effect| match effect {
            // An empty descriptor is sent just as a kernel's is, and must not stand for it.
            Effect::Launch { qmd: Some(qmd), .. } => {
                (discriminant(effect), qmd.runs_a_kernel().into())
            }
            Effect::InlineData { length, .. } => (discriminant(effect), *length),
            _ => (discriminant(effect), 0),
        });
        (method.method, kinds.collect::<Vec<_>>())
    };
    let parts = match detail {
        Detail::Folded => fold(&methods.iter().map(shape).collect::<Vec<_>>()),
        Detail::Everything => (0..methods.len()).map(Part::Item).collect(),
    };
    let mut lines = Vec::new();
    for part in parts {
        match part {
            Part::Item(i) => {
                lines.push(method(&methods[i], detail));
                lines.extend(flags(&methods[i]).map(|flags| format!("       {flags}")));
                lines.extend(methods[i].effects.iter().flat_map(|it| effect_in_full(it, detail)));
            }
            Part::Repeats { items, period } => {
                lines.push(format!("… {} more methods like the last {period}", items.len()));
            }
        }
    }
    if !commands.raw.is_empty() {
        lines.push(format!("unknown header: {}", words(&commands.raw, detail)));
    }
    if words_unseen > 0 {
        let why = if methods.is_empty() { NOT_VISIBLE } else { "not kept" };
        lines.push(format!("{} {why}", counted(words_unseen.into(), "word")));
    }
    lines
}

fn method(method: &Method, detail: Detail) -> String {
    let unknown = || format!("(unknown, subchannel {})", method.subchannel);
    let name = method.method.name.map_or_else(unknown, String::from);
    format!("{:#06x} {name:<28} {}", method.method.number, words(&method.data, detail))
}

/// The fields of its word that are not 0.
pub fn flags(method: &Method) -> Option<String> {
    let flags = method.flags.iter().map(|flag| match (flag.field, flag.value.name) {
        (Some(field), Some("TRUE")) => field.to_owned(),
        (field, _) => format!("{}={}", field.unwrap_or("unknown bits"), flag.value),
    });
    flags.reduce(|all, flag| all + " " + &flag)
}

fn words(words: &[u32], detail: Detail) -> String {
    let most = if detail == Detail::Folded { 3 } else { usize::MAX };
    let shown: Vec<_> = words.iter().take(most).map(|word| format!("{word:08x}")).collect();
    let rest =
        if words.len() > most { format!(" … {} words", words.len()) } else { String::new() };
    shown.join(" ") + &rest
}

fn effect_in_full(it: &Effect, detail: Detail) -> Vec<String> {
    let fields = match it {
        Effect::Launch { qmd: Some(qmd), .. } => descriptor::fields(qmd, detail),
        _ => Vec::new(),
    };
    let fields = fields.into_iter().map(|(name, value)| format!("     {name:<14} {value}"));
    [effect(it)].into_iter().chain(fields).collect()
}

/// For commands whose methods have been listed before. It leaves out the driver's bookkeeping.
pub fn effect_in_brief(it: &Effect) -> Vec<String> {
    match it {
        Effect::Launch { qmd: Some(qmd), .. } if qmd.runs_a_kernel() => {
            let starts = ["=> launch"].into_iter().chain(std::iter::repeat(""));
            let lines = starts.zip(descriptor::brief(qmd, Detail::Folded));
            lines.map(|(start, line)| format!("{start:9} {line}")).collect()
        }
        Effect::Launch { qmd: Some(_), .. } => Vec::new(),
        Effect::InlineData { destination, .. }
            if !destination.region.as_deref().is_some_and(is_yours) =>
        {
            Vec::new()
        }
        _ => vec![effect(it)],
    }
}

fn effect(effect: &Effect) -> String {
    match effect {
        Effect::Copy { source, destination, length } => {
            format!("=> copy {} from {} to {}", bytes(*length), place(source), place(destination))
        }
        Effect::InlineData { destination, length } => {
            format!("=> inline data: the next {} go to {}", bytes(*length), place(destination))
        }
        Effect::Fence { place: at, value } => format!("=> fence: write {value} to {}", place(at)),
        Effect::Wait { place: at, value } => format!("=> wait for {value} at {}", place(at)),
        Effect::Launch { descriptor, .. } => {
            format!("=> launch descriptor at {}", place(descriptor))
        }
        Effect::Interrupt => "=> interrupt the CPU".to_owned(),
    }
}

pub fn place(place: &Place) -> String {
    match (&place.region, place.offset) {
        (Some(buffer), Some(0)) => format!("{buffer} + 0"),
        (Some(buffer), Some(offset)) => format!("{buffer} + {offset:#x}"),
        (Some(region), None) => format!("{:#x} ({region})", place.address),
        (None, _) => format!("{:#x}", place.address),
    }
}
