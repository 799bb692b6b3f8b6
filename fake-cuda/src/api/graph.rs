//! Stream capture and graphs.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_char};

use doorbell_sys::*;

use crate::state::{Object, Outcome, State, require, valid};
use crate::work::{Graph, Work};

impl State {
    fn graph<T>(&mut self, handle: *mut T) -> Outcome<Graph> {
        self.graph_mut(handle).cloned()
    }

    fn graph_mut<T>(&mut self, handle: *mut T) -> Outcome<&mut Graph> {
        self.device()?;
        match self.object(handle)? {
            Object::Graph(graph) | Object::Exec(graph) => Ok(graph),
            _ => Err(CUDA_ERROR_INVALID_HANDLE),
        }
    }

    unsafe fn kernel_node(&mut self, node: &CUDA_KERNEL_NODE_PARAMS_v1) -> Outcome<Work> {
        let blocks = [node.gridDimX, node.gridDimY, node.gridDimZ];
        let threads = [node.blockDimX, node.blockDimY, node.blockDimZ];
        unsafe { self.launch(node.func, blocks, threads, node.sharedMemBytes, node.kernelParams) }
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

    fn cuGraphCreate(state, graph: *mut CUgraph, flags: u32) {
        valid(flags == 0)?;
        *graph = state.add(Object::Graph(Graph::default()))?;
    }

    // A node's handle is its place in the graph, counted from 1.
    fn cuGraphAddKernelNode(state, node: *mut CUgraphNode, graph: CUgraph, follows: *const CUgraphNode, count: usize,
        parameters: *const CUDA_KERNEL_NODE_PARAMS_v1) {
        let (work, nodes) = (state.kernel_node(&*parameters)?, &mut state.graph_mut(graph)?.nodes);
        let follows = Vec::from_iter((0..count).map(|index| (*follows.add(index)).addr().wrapping_sub(1)));
        valid(follows.iter().all(|&place| place < nodes.len()))?;
        nodes.push((work, follows));
        *node = nodes.len() as CUgraphNode;
    }

    fn cuGraphExecKernelNodeSetParams(state, exec: CUgraphExec, node: CUgraphNode, parameters: *const CUDA_KERNEL_NODE_PARAMS_v1) {
        let (work, nodes) = (state.kernel_node(&*parameters)?, &mut state.graph_mut(exec)?.nodes);
        nodes.get_mut(node.addr().wrapping_sub(1)).ok_or(CUDA_ERROR_INVALID_VALUE)?.0 = work;
    }

    fn cuGraphInstantiate(state, exec: *mut CUgraphExec, graph: CUgraph, node: *mut CUgraphNode, log: *mut c_char, room: usize) {
        *exec = state.graph(graph).and_then(|graph| state.add(Object::Exec(graph)))?;
    }

    fn cuGraphInstantiateWithFlags(state, exec: *mut CUgraphExec, graph: CUgraph, flags: u64) {
        *exec = state.graph(graph).and_then(|graph| state.add(Object::Exec(graph)))?;
    }

    fn cuGraphGetNodes(state, graph: CUgraph, nodes: *mut CUgraphNode, count: *mut usize) {
        let all = state.graph(graph)?.nodes.len();
        let room = if nodes.is_null() { 0 } else { *count };
        (0..room).for_each(|index| *nodes.add(index) = (if index < all { index + 1 } else { 0 }) as CUgraphNode);
        *count = if nodes.is_null() { all } else { all.min(room) };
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
            state.push(key, work, &[]);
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
