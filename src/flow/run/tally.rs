//! Reading a finished flow's report off its shared state.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::state::{Cursor, FlowState};
use crate::flow::{BlockReport, Report};

pub fn report(state: &FlowState, elapsed: Duration) -> Report {
    let mut report = Report { elapsed, blocks: Vec::new(), bytes_up: 0, bytes_down: 0 };
    for (index, (node, progress)) in state.nodes.iter().zip(&state.progress).enumerate() {
        let bytes = |link: usize, cursor: &Cursor| {
            cursor.queued.load(SeqCst) * state.rings[link].item.size() as u64
        };
        let on_host = |links: &[usize], cursors: &[Cursor]| -> u64 {
            let ports = links.iter().zip(cursors).filter(|(link, _)| state.rings[**link].on_host());
            ports.map(|(&link, cursor)| bytes(link, cursor)).sum()
        };
        if node.on_gpu() {
            report.bytes_up += on_host(&node.inputs, &progress.inputs);
            report.bytes_down += on_host(&node.outputs, &progress.outputs);
        }
        let (link, cursor) = match node.outputs.first() {
            Some(&link) => (link, &progress.outputs[0]),
            None => (node.inputs[0], &progress.inputs[0]),
        };
        report.blocks.push(BlockReport {
            name: node.name.clone(),
            role: node.role,
            items: cursor.queued.load(SeqCst),
            bytes: bytes(link, cursor),
            calls: progress.calls.load(SeqCst),
            busy: Duration::from_nanos(progress.busy_ns.load(SeqCst)).min(elapsed),
            unread: (0..node.inputs.len()).map(|port| state.unread(index, port)).sum(),
        });
    }
    report
}
