//! Every id that doorbell writes, declared once with its unit, its kind of size and its description.
//!
//! An id is released and never changes. A run file may hold others too, which are kept and shown.

pub mod descriptor;
pub mod devices;
pub mod file;
pub mod flow;
pub mod gather;
pub mod iommu;
pub mod launch;
pub mod link;
pub mod peer;
pub mod pin;
pub mod pipeline;
pub mod read;
pub mod staging;
pub mod svm;
pub mod transpose;
pub mod vmm;
