//! Tells the processes of one job apart, under torchrun, mpirun and Slurm.

use std::collections::HashMap;
use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::trace::shim::protocol::rings::RANK_VARIABLES;

const MOST_PROCESSES: usize = 4096;
const SIZE_VARIABLES: [&str; 4] =
    ["WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];

#[derive(Clone, Debug, Serialize)]
pub struct ProcessRow {
    pub pid: u32,
    pub rank: Option<u32>,
    pub program: String,
    /// Its driver calls, their time, and the part of that in which they waited for the GPU.
    pub calls: u64,
    pub seconds: f64,
    pub waiting_seconds: f64,
}

#[derive(Default)]
pub struct Processes(HashMap<u32, ProcessRow>);

impl Processes {
    pub fn announce(&mut self, pid: u32, rank: Option<u32>, program: &str) {
        if self.0.len() < MOST_PROCESSES {
            let (calls, seconds, waiting_seconds) = (0, 0.0, 0.0);
            let new =
                ProcessRow { pid, rank, program: String::new(), calls, seconds, waiting_seconds };
            let row = self.0.entry(pid).or_insert(new);
            (row.rank, row.program) = (rank, program.to_owned());
        }
    }

    pub fn add(&mut self, pid: u32, calls: u64, seconds: f64, waited: f64) {
        if let Some(row) = self.0.get_mut(&pid) {
            row.calls = row.calls.saturating_add(calls);
            row.seconds += seconds;
            row.waiting_seconds += waited;
        }
    }

    pub fn rank(&self, pid: u32) -> Option<u32> {
        self.0.get(&pid)?.rank
    }

    /// Those that made a driver call, by rank.
    pub fn finish(self) -> Vec<ProcessRow> {
        let mut rows = Vec::from_iter(self.0.into_values().filter(|row| row.calls > 0));
        rows.sort_by_key(|row| (row.rank.is_none(), row.rank, row.pid));
        rows
    }
}

/// Where this tracer itself stands in a job.
pub struct Seat {
    pub host: String,
    pub rank: Option<u32>,
    /// Whether the launcher started others like it.
    pub has_peers: bool,
}

impl Seat {
    pub fn find() -> Self {
        let number = |name: &str| env::var(name).ok()?.parse::<u32>().ok();
        let system = nix::sys::utsname::uname();
        Self {
            host: system.map(|it| it.nodename().to_string_lossy().into()).unwrap_or_default(),
            rank: RANK_VARIABLES.iter().find_map(|name| number(name.to_str().ok()?)),
            has_peers: SIZE_VARIABLES.into_iter().find_map(number).is_some_and(|size| size > 1),
        }
    }

    /// `path` with `{host}` and `{rank}` filled in. Outside a job, the rank is 0.
    pub fn fill(&self, path: &Path) -> PathBuf {
        let values =
            [("{host}", self.host.clone()), ("{rank}", self.rank.unwrap_or(0).to_string())];
        let (mut rest, mut filled) = (path.as_os_str().as_bytes(), Vec::new());
        while let [first, ..] = rest {
            let found = values.iter().find(|(name, _)| rest.starts_with(name.as_bytes()));
            filled.extend(found.map_or(std::slice::from_ref(first), |(_, value)| value.as_bytes()));
            rest = &rest[found.map_or(1, |(name, _)| name.len())..];
        }
        OsString::from_vec(filled).into()
    }
}
