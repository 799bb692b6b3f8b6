//! A program's log, decoded: the path that each picked call took.

use std::collections::HashMap;

use serde::Serialize;

use super::counts::Visible;
use super::places::Places;
use super::{Path, work};
use crate::trace::command::log::{
    Allocation, GraphUse, OtherIoctls, Process, ProgramCall, ProgramLog,
};
use crate::trace::sites::Place;
use crate::trace::words::counted;
use doorbell_decode::uploads::Uploads;

/// Each replay of a graph is a few words in the log, and all its descriptors here.
const MOST_DESCRIPTORS: usize = 50_000;

#[derive(Clone, Debug, Serialize)]
pub struct ProgramExplanation {
    pub command: String,
    pub gpu: Option<String>,
    pub driver: Option<String>,
    pub assumed_branch: Option<u32>,
    /// What could not be seen, and why.
    pub notes: Vec<String>,
    pub processes: Vec<Process>,
    pub other_ioctls: Vec<OtherIoctls>,
    pub calls: Vec<ExplainedCall>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ExplainedCall {
    pub name: String,
    pub site: Option<Place>,
    /// Its place among the processes.
    pub process: usize,
    pub thread: u32,
    pub bytes: Option<u64>,
    pub error: Option<String>,
    /// How long it took, less the time spent watching.
    pub watched_seconds: f64,
    pub counts: Visible,
    pub shows: Vec<String>,
    pub notes: Vec<String>,
    /// The program's memory that it touches or makes.
    pub buffers: Vec<Buffer>,
    #[serde(flatten)]
    pub path: Path,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Buffer {
    pub name: String,
    pub start: u64,
    pub length: u64,
    pub made_by: String,
    pub site: Option<Place>,
}

impl ProgramExplanation {
    pub fn of(log: &ProgramLog) -> Self {
        let setups = || log.processes.iter().map(|process| &process.setup);
        let (mut graphs, mut calls, mut descriptors) = (HashMap::new(), Vec::new(), 0);
        let mut left_out = None;
        for (index, call) in log.calls.iter().enumerate() {
            if descriptors > MOST_DESCRIPTORS {
                let rest = counted((log.calls.len() - index) as u64, "call");
                left_out = Some(format!(
                    "The graphs are large, so the report leaves out the last {rest}."
                ));
                break;
            }
            let Some(call) = explain(log, index, call, &mut graphs) else { continue };
            descriptors += call.path.graph.iter().flat_map(|it| &it.chains).flatten().count();
            calls.push(call);
        }
        let mut notes = Vec::new();
        let hidden = calls.iter().flat_map(|call| {
            call.counts.why_not_visible(&log.processes[call.process].setup, call.notes.is_empty())
        });
        for note in setups()
            .flat_map(|it| it.caveats())
            .chain(hidden)
            .chain(log.notes.clone())
            .chain(left_out)
        {
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
        Self {
            command: log.command.clone(),
            gpu: log.gpu.clone(),
            driver: setups().find_map(|setup| setup.driver.clone()),
            assumed_branch: setups().find_map(|setup| setup.assumed_branch()),
            notes,
            processes: log.processes.clone(),
            other_ioctls: log.other_ioctls.clone(),
            calls,
        }
    }
}

/// `graphs` has what each process has uploaded of its graphs.
fn explain(
    log: &ProgramLog,
    index: usize,
    call: &ProgramCall,
    graphs: &mut HashMap<usize, Uploads>,
) -> Option<ExplainedCall> {
    let setup = &log.processes.get(call.process)?.setup;
    let is_there = |it: &&Allocation| it.process == call.process && it.calls.contains(&index);
    // The newest comes first, since memory also goes with its context, and by a wider cuMemUnmap.
    let allocations: Vec<_> = log.allocations.iter().rev().filter(is_there).collect();
    let regions = allocations.iter().map(|it| &it.region).chain(&call.pageable);
    let mut places = Places::new(regions.collect(), &call.mappings);
    if call.graph == GraphUse::AfterGap {
        graphs.remove(&call.process);
    }
    let uploads = (call.graph != GraphUse::None).then(|| graphs.entry(call.process).or_default());
    let path = Path::of(&call.watched, setup, &mut places, uploads);

    let shows = match &call.name {
        name if name.starts_with("cuMemcpy") => work::copy(&path),
        name if name.starts_with("cuMemset") => work::memset(&path),
        name if name.starts_with("cuGraph") => work::graph(&path),
        name if name.starts_with("cuLaunch") => work::launch(&path),
        _ => None,
    };
    let buffer = |it: &Allocation| Buffer {
        name: it.region.name.clone(),
        start: it.region.start,
        length: it.region.length,
        made_by: it.made_by.clone(),
        site: it.site.clone(),
    };
    Some(ExplainedCall {
        name: call.name.clone(),
        site: call.site.clone(),
        process: call.process,
        thread: call.thread,
        bytes: call.bytes,
        error: call.error.clone(),
        watched_seconds: call.watched.watched_seconds,
        counts: Visible::of(setup, &[&call.watched], path.steps.iter(), false),
        shows: Vec::from_iter(shows),
        notes: call.notes.clone(),
        buffers: places
            .used()
            .rev()
            .filter_map(|index| allocations.get(index))
            .map(|it| buffer(it))
            .collect(),
        path,
    })
}
