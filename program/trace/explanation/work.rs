//! Says what a call's commands do. Each sentence is made from what was seen, and is left out otherwise.

use std::collections::BTreeSet;

use super::places::{STAGING_BUFFER, is_yours};
use super::{Path, Step};
use crate::trace::words::counted;
use doorbell_decode::effects::Effect;
use doorbell_host::units::bytes;

pub fn copy(path: &Path) -> Option<String> {
    staged_copy(path).or_else(|| direct_copy(path)).or_else(|| inline_copy(path))
}

/// The names of each copy's two ends, and its length.
fn copies(path: &Path) -> impl Iterator<Item = ([&str; 2], u64)> {
    path.effects().filter_map(|effect| match effect {
        Effect::Copy { source, destination, length } => {
            Some(([source.region.as_deref()?, destination.region.as_deref()?], *length))
        }
        _ => None,
    })
}

fn direct_copy(path: &Path) -> Option<String> {
    let (_, length) = copies(path).find(|(ends, _)| ends.iter().all(|end| is_yours(end)))?;
    Some(format!(
        "The descriptor holds your own pointer, so the copy engine reads {} with no help from the CPU.",
        bytes(length)
    ))
}

fn staged_copy(path: &Path) -> Option<String> {
    let staged = |(ends, length): ([_; 2], _)| {
        Some((ends.into_iter().find(|end: &&str| end.starts_with(STAGING_BUFFER))?, length))
    };
    let pieces: Vec<_> = copies(path).filter_map(staged).collect();
    let buffers: BTreeSet<_> = pieces.iter().map(|(buffer, _)| buffer).collect();
    let longest = pieces.iter().map(|&(_, length)| length).max()?;
    Some(format!(
        "The GPU was never given your pointer: the CPU copied your bytes through {}, in {} of up to {}.",
        counted(buffers.len() as u64, "staging buffer"),
        counted(pieces.len() as u64, "piece"),
        bytes(longest)
    ))
}

fn inline_copy(path: &Path) -> Option<String> {
    let lengths = path.effects().filter_map(|effect| match effect {
        Effect::InlineData { destination, length } => {
            destination.region.as_deref().is_some_and(is_yours).then_some(*length)
        }
        _ => None,
    });
    let length = lengths.reduce(u64::saturating_add)?;
    Some(format!("Your {} travelled inside the commands themselves.", bytes(length)))
}

pub fn launch(path: &Path) -> Option<String> {
    let named = path.effects().filter(|effect| matches!(effect, Effect::Launch { .. })).count();
    let mut text = format!(
        "The commands hand the compute engine {} (QMD, to NVIDIA).",
        counted(Some(named as u64).filter(|&count| count > 0)?, "launch descriptor")
    );
    let Some(launch) = &path.launch else { return Some(text) };
    text += " The kernel's descriptor holds its grid, and points at its code and at the constant \
             buffer with its arguments.";
    let is_counted_down =
        |address| launch.qmd.dependents.iter().any(|it| it.descriptor.address == address);
    let gate =
        path.descriptors().find(|&(address, qmd)| !qmd.runs_a_kernel() && is_counted_down(address));
    if gate.is_some_and(|(_, qmd)| qmd.dependences == Some(2)) {
        text += " The other runs nothing. It is a link to the place of the stream's next kernel, which \
                 it would start once it was counted down twice, and this kernel's end counts it down \
                 once.";
    }
    Some(text)
}

pub fn graph(path: &Path) -> Option<String> {
    let graph = path.graph.as_ref()?;
    let (kernels, chains) = (graph.kernels().count() as u64, graph.chains.len() as u64);
    if chains == 0 {
        return Some(format!(
            "The commands name {} in device memory, which the CPU cannot read. The graph's first \
             launch uploaded them, so watch that too.",
            counted(graph.unseen as u64, "launch descriptor")
        ));
    }
    Some(format!(
        "The commands name {}. A descriptor names the next, and the GPU follows those links by \
         itself, to {} in all.",
        counted(chains, "launch descriptor"),
        counted(kernels, "kernel")
    ))
}

pub fn memset(path: &Path) -> Option<String> {
    let arguments = &path.launch.as_ref()?.qmd.arguments.as_ref()?.each;
    let mut pointers = arguments.iter().flat_map(|argument| &argument.pointers);
    pointers.any(|it| it.place.region.as_deref().is_some_and(is_yours)).then(|| {
        "No copy engine does this: the driver launches a kernel of its own, with your pointer among \
         its arguments."
            .to_owned()
    })
}

/// Which of the calls sent the code that is at this address.
pub fn code_upload<'a>(
    calls: impl IntoIterator<Item = (&'a str, &'a Path)>,
    code: u64,
) -> Option<String> {
    calls.into_iter().find_map(|(name, path)| {
        path.effects().find_map(|effect| match effect {
            Effect::InlineData { destination, length }
            | Effect::Copy { destination, length, .. }
                if code.wrapping_sub(destination.address) < *length =>
            {
                Some(format!(
                    "It is {name} that sends the kernel's code to the GPU, in an upload of {}. The \
                     launch's descriptor then points there.",
                    bytes(*length)
                ))
            }
            _ => None,
        })
    })
}

pub fn update(path: &Path) -> Option<String> {
    let constants = path.graph.as_ref()?.kernels().next()?.qmd.constant_buffers.first()?;
    let patches = path.effects().filter_map(|effect| match effect {
        Effect::InlineData { destination, length } => {
            (destination.address.wrapping_sub(constants.place.address) < constants.length)
                .then_some(*length)
        }
        _ => None,
    });
    Some(format!(
        "The launch carries the change: it writes {} into the kernel's constant buffer, and leaves \
         the rest as it was uploaded.",
        bytes(patches.reduce(u64::saturating_add)?)
    ))
}

pub fn event(path: &Path) -> Option<String> {
    let effects = || {
        path.steps.iter().flat_map(|step| match step {
            Step::Entry { channel, .. } => Vec::from_iter(step.effects().map(|it| (channel, it))),
            _ => Vec::new(),
        })
    };
    effects().find_map(|(waiter, effect)| {
        let Effect::Wait { place, value } = effect else { return None };
        let fence = Effect::Fence { place: place.clone(), value: *value };
        let (writer, _) = effects().find(|&(channel, it)| *it == fence && channel != waiter)?;
        Some(format!(
            "The event is a word in memory: channel {writer} writes {value} to it after its work, \
             and channel {waiter} stalls until it reads that. The CPU takes no part."
        ))
    })
}
