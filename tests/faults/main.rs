//! Every driver call fails in turn, contexts die, and memory runs out.
#![allow(clippy::undocumented_unsafe_blocks)]

#[path = "../support/mod.rs"]
mod support;

#[cfg(feature = "cli")]
mod commands;
mod library;
mod operations;
mod soak;

/// Calls whose failure `Drop` has nowhere to report, and answers by trying again.
fn is_clean_up(call: &str) -> bool {
    ["Free", "Destroy", "Release", "Unload", "Unmap", "Unregister", "Current"]
        .iter()
        .any(|word| call.contains(word))
}
