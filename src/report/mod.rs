//! The run file, advice, and their text, CSV and HTML views.

pub mod advice;
pub mod csv;
pub mod driver_split;
pub mod files;
pub mod hardware;
pub mod html;
pub mod pipeline;
mod run;
pub mod terminal;
pub mod text;

pub use run::{Machine, Run};
