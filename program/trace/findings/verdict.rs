//! What the analysis gives, and what it needs to name things.

use serde::Serialize;

use super::rates::Rates;
use crate::trace::calls::api::Kernels;
use crate::trace::calls::ranks::Processes;
use crate::trace::sites::{Framework, Place, Sites};

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub id: &'static str,
    pub site: Option<Place>,
    /// The line of an installed package through which the site made most of the calls.
    pub via: Option<Place>,
    pub framework: Framework,
    /// The ranks that have it.
    pub ranks: Vec<u32>,
    /// The calls of all processes, their time, and what they copied or allocated.
    pub calls: u64,
    pub seconds: f64,
    pub bytes: Option<u64>,
    /// How much shorter the run would be. What was lost side by side is saved only once.
    pub saving_seconds: Option<f64>,
    /// Another thread's work may hide the loss. `cause` says so.
    #[serde(skip)]
    pub is_upper_bound: bool,
    pub cause: String,
    pub advice: String,
}

/// What gives the ids in a ledger their names.
pub struct Names<'a> {
    pub sites: &'a mut Sites,
    pub kernels: &'a Kernels,
    pub processes: &'a Processes,
}

pub struct Verdict {
    pub findings: Vec<Finding>,
    pub rates: Rates,
    pub notes: Vec<String>,
    /// What `doorbell run` would save, if that is worth telling.
    pub run_saving: Option<f64>,
    /// Memory was pinned, but only while a cache filled.
    pub pinned_only_to_warm_up: bool,
}
