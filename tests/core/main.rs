//! The wrapper, Copier, the experiments and their commands, on the fake driver or the real one.
#![allow(clippy::undocumented_unsafe_blocks)]

#[path = "../support/mod.rs"]
mod support;

#[cfg(feature = "cli")]
mod claims;
#[cfg(feature = "cli")]
mod commands;
mod copier;
mod copies;
mod cubins;
mod escapes;
mod failures;
mod fast;
mod graphs;
mod kernels;
mod loading;
mod loans;
#[path = "../../examples/mailbox/mailbox.rs"]
mod mailbox;
mod measure;
mod memory;
mod pinning;
#[cfg(feature = "cli")]
mod released;
mod streams;
mod strictness;
mod thinness;
mod vmm;

use doorbell::driver::Kernel;
use support::{in_own_process, is_own_process};

fn kernel(gpu: &doorbell::Gpu, name: &str) -> Kernel {
    gpu.load_ptx(crate::support::ptx::BASIC).unwrap().kernel(name).unwrap()
}

fn read<'a, T: bytemuck::Pod>(slice: impl Into<doorbell::driver::DeviceSlice<'a, T>>) -> Vec<T> {
    let slice = slice.into();
    let mut items = vec![T::zeroed(); slice.len()];
    slice.gpu().stream().unwrap().download_sync(slice, &mut items).unwrap();
    items
}

#[track_caller]
fn assert_fails<T, E: std::fmt::Display>(result: Result<T, E>, expected: &str) {
    let message = result.err().expect("it should have failed").to_string();
    assert!(message.contains(expected), "{message:?} does not say {expected:?}");
}
