//! What the shim and `doorbell` agree on. Both compile these files, and each uses its half.
#![allow(dead_code)]

#[macro_use]
pub mod functions;
pub mod event;
pub mod help;
pub mod pause;
pub mod rings;
pub mod role;
mod words;
