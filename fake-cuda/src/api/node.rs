//! A graph's nodes: adding them, asking about them and changing them.

use std::collections::BTreeSet;
use std::mem::discriminant;

use doorbell_sys::*;

use super::copy::Side;
use crate::state::{Outcome, State, require, valid};
use crate::twins::Shape;
use crate::work::{Action, Graph, Work};

/// A node's handle is its graph's, and then its place in the graph in this many bits.
const PLACE_BITS: u32 = 20;

pub fn node_handle(graph: usize, place: usize) -> CUgraphNode {
    (graph << PLACE_BITS | place) as CUgraphNode
}

/// The places of `count` nodes, which must be of `graph`.
pub unsafe fn places(graph: usize, nodes: *const CUgraphNode, count: usize) -> Outcome<Vec<usize>> {
    (0..count).map(|index| place_in(graph, unsafe { *nodes.add(index) })).collect()
}

fn place_in(graph: usize, node: CUgraphNode) -> Outcome<usize> {
    valid(node.addr() >> PLACE_BITS == graph).map(|()| node.addr() % (1 << PLACE_BITS))
}

/// Whether an instance's node can become the other.
fn is_like(old: &Action, new: &Action) -> bool {
    match (old, new) {
        (Action::Copy(old, were_host), Action::Copy(new, are_host)) => {
            were_host == are_host && old.len() == new.len()
        }
        (Action::Kernel(_, old), Action::Kernel(_, new)) => {
            old.shape.cooperative == new.shape.cooperative
        }
        (Action::Child(old), Action::Child(new)) => has_shape_of(old, new),
        _ => discriminant(old) == discriminant(new),
    }
}

fn has_shape_of(old: &Graph, new: &Graph) -> bool {
    old.nodes.len() == new.nodes.len()
        && old.nodes.iter().zip(&new.nodes).all(|(old, new)| {
            BTreeSet::from_iter(&old.1) == BTreeSet::from_iter(&new.1)
                && is_like(&old.0.action, &new.0.action)
        })
}

impl State {
    fn node(&mut self, node: CUgraphNode) -> Outcome<&Action> {
        let graph = node.addr() >> PLACE_BITS;
        let found = self.graph_mut(graph as CUgraph)?.nodes.get(place_in(graph, node)?);
        found.map(|(work, _)| &work.action).ok_or(CUDA_ERROR_INVALID_VALUE)
    }

    /// An instance's nodes are named by those of the graph that it was made from, which must live.
    fn exec_node(&mut self, exec: CUgraphExec, node: CUgraphNode) -> Outcome<&mut Work> {
        self.node(node)?;
        let exec = self.graph_mut(exec)?;
        Ok(&mut exec.nodes[place_in(exec.made_from, node)?].0)
    }

    unsafe fn kernel_node(
        &mut self,
        node: &CUDA_KERNEL_NODE_PARAMS_v1,
        like: Shape,
    ) -> Outcome<Work> {
        let blocks = [node.gridDimX, node.gridDimY, node.gridDimZ];
        let threads = [node.blockDimX, node.blockDimY, node.blockDimZ];
        let shape = Shape { blocks, threads, shared: node.sharedMemBytes, ..like };
        unsafe { self.launch(node.func, shape, node.kernelParams) }
    }

    unsafe fn add_node(
        &mut self,
        graph: CUgraph,
        work: Work,
        (follows, count): (*const CUgraphNode, usize),
    ) -> Outcome<CUgraphNode> {
        let follows = unsafe { places(graph.addr(), follows, count) }?;
        let nodes = &mut self.graph_mut(graph)?.nodes;
        valid(follows.iter().all(|&place| place < nodes.len()))?;
        nodes.push((work, follows));
        Ok(node_handle(graph.addr(), nodes.len() - 1))
    }
}

exports! {
    fn cuGraphAddKernelNode(state, node: *mut CUgraphNode, graph: CUgraph, follows: *const CUgraphNode, count: usize,
        parameters: *const CUDA_KERNEL_NODE_PARAMS_v1) {
        let work = state.kernel_node(&*parameters, Shape::default())?;
        *node = state.add_node(graph, work, (follows, count))?;
    }

    fn cuGraphAddChildGraphNode(state, node: *mut CUgraphNode, graph: CUgraph, follows: *const CUgraphNode, count: usize, child: CUgraph) {
        let child = state.graph_mut(child)?.clone();
        let uses = child.nodes.iter().flat_map(|(work, _)| work.uses.clone()).collect();
        *node = state.add_node(graph, Work { action: Action::Child(child), uses }, (follows, count))?;
    }

    fn cuGraphGetNodes(state, graph: CUgraph, nodes: *mut CUgraphNode, count: *mut usize) {
        let all = state.graph_mut(graph)?.nodes.len();
        let room = if nodes.is_null() { 0 } else { *count };
        (0..room).for_each(|place| *nodes.add(place) = if place < all { node_handle(graph.addr(), place) } else { std::ptr::null_mut() });
        *count = if nodes.is_null() { all } else { all.min(room) };
    }

    fn cuGraphNodeGetType(state, node: CUgraphNode, kind: *mut CUgraphNodeType) {
        *kind = match state.node(node)? {
            Action::Kernel(..) => CU_GRAPH_NODE_TYPE_KERNEL,
            Action::Copy(..) => CU_GRAPH_NODE_TYPE_MEMCPY,
            Action::Fill { .. } => CU_GRAPH_NODE_TYPE_MEMSET,
            Action::Child(_) => CU_GRAPH_NODE_TYPE_GRAPH,
            Action::Record(_) => CU_GRAPH_NODE_TYPE_EVENT_RECORD,
            _ => CU_GRAPH_NODE_TYPE_EMPTY,
        };
    }

    fn cuGraphKernelNodeGetAttribute(state, node: CUgraphNode, id: CUkernelNodeAttrID, value: *mut CUkernelNodeAttrValue) {
        let Action::Kernel(_, launch) = state.node(node)? else { return Err(CUDA_ERROR_INVALID_VALUE) };
        match id {
            CU_LAUNCH_ATTRIBUTE_COOPERATIVE => (*value).cooperative = launch.shape.cooperative.into(),
            CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION => *value.cast() = launch.shape.cluster.unwrap_or_default(),
            _ => return Err(CUDA_ERROR_INVALID_VALUE),
        }
    }

    fn cuGraphExecKernelNodeSetParams(state, exec: CUgraphExec, node: CUgraphNode, parameters: *const CUDA_KERNEL_NODE_PARAMS_v1) {
        let Action::Kernel(_, old) = &state.exec_node(exec, node)?.action else { return Err(CUDA_ERROR_INVALID_VALUE) };
        let (kernel, shape) = (old.kernel, old.shape);
        let work = state.kernel_node(&*parameters, shape)?;
        valid(state.profile.version >= 11010 || matches!(&work.action, Action::Kernel(_, new) if new.kernel == kernel))?;
        *state.exec_node(exec, node)? = work;
    }

    fn cuGraphExecMemcpyNodeSetParams(state, exec: CUgraphExec, node: CUgraphNode, copy: *const CUDA_MEMCPY3D, context: CUcontext) {
        let copy = *copy;
        valid(copy.WidthInBytes > 0 && (copy.Height, copy.Depth) == (1, 1))?;
        let to = Side::of(copy.dstMemoryType, copy.dstHost as u64, copy.dstDevice);
        let from = Side::of(copy.srcMemoryType, copy.srcHost as u64, copy.srcDevice);
        let (work, old) = (state.copy_work([(to, from, copy.WidthInBytes)])?, state.exec_node(exec, node)?);
        *old = valid(is_like(&old.action, &work.action)).map(|()| work)?;
    }

    fn cuGraphExecUpdate(state, exec: CUgraphExec, graph: CUgraph, node: *mut CUgraphNode, why: *mut CUgraphExecUpdateResult) {
        let (new, old) = (state.graph_mut(graph)?.clone(), state.graph_mut(exec)?);
        let fits = has_shape_of(old, &new);
        *why = if fits { CU_GRAPH_EXEC_UPDATE_SUCCESS } else { CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED };
        old.nodes = require(fits, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE).map(|()| new.nodes)?;
    }
}
