//! What `doorbell trace` sees of a program's driver calls, and what it makes of them.

#[path = "../support/mod.rs"]
mod support;

mod corners;
mod hooks;
mod real_gpu;
mod reports;
mod sites;
mod workshop;
