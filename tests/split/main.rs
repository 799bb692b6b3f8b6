//! `doorbell explain` and `doorbell trace`.

#[path = "../support/mod.rs"]
mod support;

mod facts;
mod on_fake;
mod real_gpu;
mod recorded;
mod seen;

// These start the shim in further processes, which an emulator does not follow.
#[cfg(target_arch = "x86_64")]
mod explain;
#[cfg(target_arch = "x86_64")]
mod mock;
#[cfg(target_arch = "x86_64")]
mod program;
#[cfg(target_arch = "x86_64")]
mod trace;

use support::json_of;
#[cfg(target_arch = "x86_64")]
use support::stdout_of;
