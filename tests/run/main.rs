//! That a program under `doorbell run` cannot tell, and what the command says of it.

#[path = "../support/mod.rs"]
mod support;

mod command;
mod differential;
mod real_gpu;
mod scenes;
mod workshop;
