//! Views of what `explain` and `trace` saw.

mod commands;
pub mod descriptor;
mod detail;
mod fold;
mod overview;
mod path;
mod program;
mod prose;
mod scene;
mod summary;
pub mod trace_tables;

pub use commands::{flags, place};
pub use detail::Detail;
pub use overview::{HEADER, cells, overview};
pub use program::program;
pub use scene::scene;
pub use summary::summary;
