//! What libcuda really did: ioctls, doorbells and command words.
//!
//! The preload shim reports events. For `explain`, [`scenes`] runs an operation in a fresh process
//! while [`watch`] keeps the raw bytes as a [`scene_log`], and [`explanation`] reads them with
//! [`doorbell_decode`]. [`command`] watches a user's program in the same way, from outside it.
//! For `trace`, [`follow`] sums up another program's [`calls`] as they arrive,
//! [`findings`] works out what it loses, and [`sites`] says where.
//!
//! All of it only reads. No ring, doorbell or register is written, and no ioctl is changed.

pub mod calls;
pub mod command;
pub mod explanation;
pub mod findings;
pub mod follow;
pub mod recording;
mod scene;
pub mod scene_log;
pub mod scenes;
pub mod shim;
pub mod sites;
#[cfg(test)]
mod tests;
pub mod version;
pub mod watch;
pub mod words;
