//! The run file, advice, and their text, CSV and HTML views.

pub mod advice;
mod costs;
pub mod csv;
pub mod driver_split;
pub mod files;
pub mod html;
pub mod pipeline;
mod run;
pub mod screen;
mod summary;
pub mod terminal;
#[cfg(test)]
mod tests;
pub mod text;

pub use run::Run;
pub use summary::summary_text;
