//! Views of what `explain` and `trace` saw.

mod commands;
mod detail;
mod fold;
mod overview;
mod path;
mod prose;
mod scene;
mod summary;
pub mod trace_tables;

pub use detail::Detail;
pub use overview::{HEADER, cells, overview};
pub use scene::scene;
pub use summary::summary;
