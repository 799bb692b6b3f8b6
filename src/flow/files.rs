//! The files of a flow: none is written over another, and an earlier one is replaced only at the end.

use std::sync::{Arc, Mutex, PoisonError};

use super::error::guard;
use super::{Block, Error, Item};
use doorbell_output::{Claims, Draft, Input, Kind, Output};

/// What a shipped source or sink does with a file.
pub(super) enum FileUse {
    Reads(Input),
    Writes(Output, Pending),
}

/// A sink's draft, from when the sink starts until the flow ends.
#[derive(Clone, Default)]
pub(super) struct Pending(Arc<Mutex<Option<Draft>>>);

impl Pending {
    pub fn replace(&self, draft: Option<Draft>) -> Option<Draft> {
        std::mem::replace(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner), draft)
    }
}

/// Refuses a flow whose sinks would destroy something. A file that cannot be opened is left to fail
/// when its block starts.
pub(super) fn check(blocks: &[Block]) -> Result<(), Error> {
    let mut claims = Claims::reading(blocks.iter().filter_map(|block| match &block.file {
        Some(FileUse::Reads(input)) => Some(input.clone()),
        _ => None,
    }));
    blocks.iter().try_for_each(|block| {
        let Some(FileUse::Writes(output, _)) = &block.file else { return Ok(()) };
        claims
            .write(output)
            .and_then(|()| output.check_kind().map_err(|error| error.to_string()))
            .map_err(|reason| Error::refused(&block.name, reason))
    })
}

/// The drafts of a flow's sinks, each with its block's name.
pub(super) struct Drafts(Vec<(String, Pending)>);

impl Drafts {
    pub fn of(blocks: &[Block]) -> Self {
        let pending = |block: &Block| match &block.file {
            Some(FileUse::Writes(_, pending)) => Some((block.name.clone(), pending.clone())),
            _ => None,
        };
        Self(blocks.iter().filter_map(pending).collect())
    }

    /// Puts each in its place. A flow that was cut short before its first item erases nothing.
    pub fn finish(&self, cut_short: bool) -> Result<(), Error> {
        self.0.iter().try_for_each(|(name, pending)| match pending.replace(None) {
            Some(draft) if !(cut_short && draft.would_erase()) => {
                guard(name, || Ok(draft.finish()?))
            }
            _ => Ok(()),
        })
    }
}

impl Drop for Drafts {
    /// A sink that is stuck in a call would otherwise keep its draft on the disk.
    fn drop(&mut self) {
        self.0.iter().for_each(|(_, pending)| drop(pending.replace(None)));
    }
}

/// What a sink of `item` may replace. Raw samples have no header, so a file is taken for samples
/// unless it is plainly something else. Bytes, and a user's own items, may be anything.
pub(super) fn kind_of(item: &Item) -> Kind {
    const MAGIC: [&[u8]; 6] =
        [b"\x7fELF", b"\x93NUMPY", b"PK\x03\x04", b"\x89PNG", b"\x89HDF", b"%PDF-"];
    let samples = Kind {
        name: "raw samples",
        matches: |head| !is_text(head) && !MAGIC.iter().any(|magic| head.starts_with(magic)),
    };
    if [Item::I16, Item::F32, Item::CI16, Item::CF32].contains(item) { samples } else { Kind::ANY }
}

fn is_text(head: &[u8]) -> bool {
    // The head may end inside a character.
    let is_utf8 = str::from_utf8(head).err().is_none_or(|error| error.error_len().is_none());
    let is_plain = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
    // A constant signal may read as text: 0.54 is "q=\n?". No sample is over 8 bytes.
    let is_constant = || head.iter().zip(head.iter().skip(8)).all(|(a, b)| a == b);
    let has_lines_or_is_json = || head.contains(&b'\n') || head.starts_with(b"{\"");
    is_utf8 && head.iter().all(is_plain) && has_lines_or_is_json() && !is_constant()
}
