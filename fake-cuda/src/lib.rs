//! A strict stand-in for libcuda. docs/testing.md says what it checks and how tests drive it.
//!
//! Pointers from the caller are trusted as the real driver trusts them, so the `unsafe` here carries
//! no comment on each use.

#![allow(non_snake_case, clippy::missing_safety_doc, clippy::too_many_arguments)]

#[macro_use]
mod entry;

mod api;
mod control;
mod image;
mod memory;
pub mod profile;
mod state;
mod twins;
mod work;

pub use twins::supplied::{Call, add_twin};

/// Has a doc test's `Gpu::open` find the fake, unless `DOORBELL_TEST_GPU=1` asks for the real GPU.
/// `out_dir` is the crate's `OUT_DIR`, from which the way to cargo's build of the fake is known.
pub fn stand_in(out_dir: &str) {
    if std::env::var_os("DOORBELL_TEST_GPU").is_none_or(|value| value != "1") {
        // A doc test has its process to itself, and has started no thread yet.
        unsafe {
            std::env::set_var(
                "DOORBELL_LIBCUDA",
                format!("{out_dir}/../../../deps/libfake_cuda.so"),
            )
        };
    }
}
