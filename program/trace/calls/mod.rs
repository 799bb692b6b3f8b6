//! A traced program's driver calls: as they arrive, by function, and by process.

pub mod api;
pub mod event;
pub mod ranks;
