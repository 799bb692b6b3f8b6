//! Stream capture and graphs.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_char};

use doorbell_sys::*;

use super::node::{node_handle, places};
use crate::state::{Object, Outcome, State, require, valid};
use crate::work::{Action, Graph};

impl State {
    /// A graph in the making has its capture's origin for a handle.
    pub fn graph_mut<T>(&mut self, handle: *mut T) -> Outcome<&mut Graph> {
        self.device()?;
        if self.streams.contains_key(&handle.addr()) {
            return self.at(handle.addr()).recording.as_mut().ok_or(CUDA_ERROR_INVALID_HANDLE);
        }
        match self.object(handle)? {
            Object::Graph(graph) | Object::Exec(graph) => Ok(graph),
            _ => Err(CUDA_ERROR_INVALID_HANDLE),
        }
    }

    fn instantiate(&mut self, graph: CUgraph) -> Outcome<CUgraphExec> {
        let exec = Graph { made_from: graph.addr(), ..self.graph_mut(graph)?.clone() };
        self.add(Object::Exec(exec))
    }

    /// Queues the nodes in any order that keeps to the edges: a node ranks a random step after those
    /// that it follows.
    fn queue_nodes(&mut self, key: usize, graph: Graph, exec: usize) -> Outcome {
        let mut ranks = Vec::<u64>::new();
        for (_, follows) in &graph.nodes {
            let after = follows.iter().map(|&node| ranks[node]).max().unwrap_or(0);
            ranks.push(after + self.random.u64(1..100));
        }
        let mut order: Vec<_> = ranks.into_iter().zip(graph.nodes).collect();
        order.sort_by_key(|(rank, _)| *rank);
        for (_, (mut work, _)) in order {
            work.uses.push(exec);
            match work.action {
                Action::Child(child) => self.queue_nodes(key, child, exec)?,
                Action::Record(event) => self.record(event as CUevent, key)?,
                _ => self.push(key, work, &[]),
            }
        }
        Ok(())
    }
}

/// Whether every node is among `tails`, or before one of them.
fn is_joined(graph: &Graph, tails: Vec<usize>) -> bool {
    let followed = graph.nodes.iter().flat_map(|(_, follows)| follows).copied();
    followed.chain(tails).collect::<BTreeSet<_>>().len() == graph.nodes.len()
}

exports! {
    fn cuStreamBeginCapture_v2(state, stream: CUstream, mode: CUstreamCaptureMode) {
        let key = state.stream(stream)?;
        require(stream.addr() > 1, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)?;
        require(state.at(key).capture.is_none(), CUDA_ERROR_ILLEGAL_STATE)?;
        state.at(key).capture = Some((key, Vec::new()));
        state.at(key).recording = Some(Graph::default());
    }

    fn cuStreamEndCapture(state, stream: CUstream, out: *mut CUgraph) {
        let key = stream.addr();
        let graph = state.streams.get_mut(&key).and_then(|stream| stream.recording.take()).ok_or(CUDA_ERROR_ILLEGAL_STATE)?;
        let (_, tails) = state.at(key).capture.clone().unwrap();
        for stream in state.streams.values_mut() {
            stream.capture.take_if(|(origin, _)| *origin == key);
        }
        *out = std::ptr::null_mut();
        require(!graph.invalid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)?;
        require(is_joined(&graph, tails), CUDA_ERROR_STREAM_CAPTURE_UNJOINED)?;
        *out = state.add(Object::Graph(graph))?;
    }

    fn cuStreamGetCaptureInfo_v2(state, stream: CUstream, status: *mut CUstreamCaptureStatus, id: *mut u64, graph: *mut CUgraph,
        follows: *mut *const CUgraphNode, count: *mut usize) {
        let key = state.stream(stream)?;
        *status = CU_STREAM_CAPTURE_STATUS_NONE;
        let Some((origin, tails)) = state.at(key).capture.clone() else { return Ok(()) };
        *status = if state.graph_mut(origin as CUgraph)?.invalid { CU_STREAM_CAPTURE_STATUS_INVALIDATED } else { CU_STREAM_CAPTURE_STATUS_ACTIVE };
        let reported = &mut state.at(key).reported;
        *reported = tails.into_iter().map(|place| node_handle(origin, place).addr()).collect();
        (*id, *graph, *follows, *count) = (origin as u64, origin as CUgraph, reported.as_ptr().cast(), reported.len());
    }

    fn cuStreamUpdateCaptureDependencies(state, stream: CUstream, nodes: *mut CUgraphNode, count: usize, flags: u32) {
        let key = state.stream(stream)?;
        let (origin, tails) = state.at(key).capture.as_mut().ok_or(CUDA_ERROR_ILLEGAL_STATE)?;
        tails.retain(|_| flags == CU_STREAM_ADD_CAPTURE_DEPENDENCIES);
        tails.extend(places(*origin, nodes, count)?);
    }

    fn cuThreadExchangeStreamCaptureMode(state, mode: *mut CUstreamCaptureMode) {
        *mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    }

    fn cuGraphCreate(state, graph: *mut CUgraph, flags: u32) {
        valid(flags == 0)?;
        *graph = state.add(Object::Graph(Graph::default()))?;
    }

    fn cuGraphInstantiate(state, exec: *mut CUgraphExec, graph: CUgraph, node: *mut CUgraphNode, log: *mut c_char, room: usize) {
        *exec = state.instantiate(graph)?;
    }

    fn cuGraphInstantiateWithFlags(state, exec: *mut CUgraphExec, graph: CUgraph, flags: u64) {
        *exec = state.instantiate(graph)?;
    }

    fn cuGraphLaunch(state, exec: CUgraphExec, stream: CUstream) {
        let (graph, key) = (state.graph_mut(exec)?.clone(), state.stream(stream)?);
        state.not_capturing(key)?;
        if !graph.nodes.iter().flat_map(|(work, _)| &work.uses).all(|&id| state.is_live(id)) {
            return state.violation("a graph is launched after something that it names was freed");
        }
        state.queue_nodes(key, graph, exec.addr())?;
    }

    fn cuGraphDestroy(state, graph: CUgraph) {
        state.destroy(graph)?;
    }

    fn cuGraphExecDestroy(state, exec: CUgraphExec) {
        state.destroy(exec)?;
    }

    fn cuGraphDebugDotPrint(state, graph: CUgraph, path: *const c_char, flags: u32) {
        let mut dot = String::from("digraph dot {\n");
        for (index, (_, follows)) in state.graph_mut(graph)?.nodes.iter().enumerate() {
            dot += &format!("{index};\n");
            dot.extend(follows.iter().collect::<BTreeSet<_>>().iter().map(|before| format!("{before} -> {index};\n")));
        }
        std::fs::write(&*CStr::from_ptr(path).to_string_lossy(), dot + "}\n").map_err(|_| CUDA_ERROR_OPERATING_SYSTEM)?;
    }
}
