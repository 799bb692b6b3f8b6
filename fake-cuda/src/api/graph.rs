//! Stream capture and graphs.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_char};

use doorbell_sys::*;

use crate::state::{Object, Outcome, State, require};
use crate::work::Graph;

impl State {
    fn graph<T>(&mut self, handle: *mut T) -> Outcome<Graph> {
        self.device()?;
        match self.object(handle)? {
            Object::Graph(graph) | Object::Exec(graph) => Ok(graph.clone()),
            _ => Err(CUDA_ERROR_INVALID_HANDLE),
        }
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

    fn cuThreadExchangeStreamCaptureMode(state, mode: *mut CUstreamCaptureMode) {
        *mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    }

    fn cuGraphInstantiate(state, exec: *mut CUgraphExec, graph: CUgraph, node: *mut CUgraphNode, log: *mut c_char, room: usize) {
        *exec = state.graph(graph).and_then(|graph| state.add(Object::Exec(graph)))?;
    }

    fn cuGraphInstantiateWithFlags(state, exec: *mut CUgraphExec, graph: CUgraph, flags: u64) {
        *exec = state.graph(graph).and_then(|graph| state.add(Object::Exec(graph)))?;
    }

    fn cuGraphGetNodes(state, graph: CUgraph, nodes: *mut CUgraphNode, count: *mut usize) {
        *count = state.graph(graph)?.nodes.len();
    }

    fn cuGraphLaunch(state, exec: CUgraphExec, stream: CUstream) {
        let (graph, key) = (state.graph(exec)?, state.stream(stream)?);
        state.not_capturing(key)?;
        if !graph.nodes.iter().flat_map(|(work, _)| &work.uses).all(|&id| state.is_live(id)) {
            return state.violation("a graph is launched after something that it names was freed");
        }
        // Any order that keeps to the edges: a node ranks a random step after those that it follows.
        let mut ranks = Vec::<u64>::new();
        for (_, follows) in &graph.nodes {
            ranks.push(follows.iter().map(|&node| ranks[node]).max().unwrap_or(0) + state.random.u64(1..100));
        }
        let mut order: Vec<_> = ranks.into_iter().zip(graph.nodes).collect();
        order.sort_by_key(|(rank, _)| *rank);
        for (_, (mut work, _)) in order {
            work.uses.push(exec.addr());
            state.push(key, work, None);
        }
    }

    fn cuGraphDestroy(state, graph: CUgraph) {
        state.destroy(graph)?;
    }

    fn cuGraphExecDestroy(state, exec: CUgraphExec) {
        state.destroy(exec)?;
    }

    fn cuGraphDebugDotPrint(state, graph: CUgraph, path: *const c_char, flags: u32) {
        let mut dot = String::from("digraph dot {\n");
        for (index, (_, follows)) in state.graph(graph)?.nodes.iter().enumerate() {
            dot += &format!("{index};\n");
            dot.extend(follows.iter().collect::<BTreeSet<_>>().iter().map(|before| format!("{before} -> {index};\n")));
        }
        std::fs::write(&*CStr::from_ptr(path).to_string_lossy(), dot + "}\n").map_err(|_| CUDA_ERROR_OPERATING_SYSTEM)?;
    }
}
