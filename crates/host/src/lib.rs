//! The CPUs, memory and interrupts that this process has to work with, and how quantities
//! and untrusted text are shown.
//!
//! It is a part of `doorbell`, and its API may change in any release.

mod cpus;
mod interrupts;
mod memory;
pub mod text;
pub mod units;

pub use cpus::{
    allowed_cpus, cpus_near, keep_thread_on, parse_cpu_list, thread_cpu_time, usable_cpus,
};
pub use interrupts::gpu_interrupts;
pub use memory::{
    Pages, anonymous_pages, available_memory, huge_page_share, memory_node, page_size,
    path_of_code, resident_share,
};
