//! Refusing a flow that cannot run.

use super::layout::least_ring;
use super::{Block, Error, Flow, Input, Output, files};
use doorbell_host::units;

/// More than any machine has, and little enough that sums of sizes cannot overflow.
const LARGEST: usize = usize::MAX >> 16;

/// Checks everything, and gives the blocks' indices, each after those that feed it.
pub(super) fn order(flow: &Flow) -> Result<Vec<usize>, Error> {
    let whole = |reason| Err(Error::refused("the flow", reason));
    if flow.blocks.is_empty() {
        return whole("it has no blocks");
    }
    if !(1..=LARGEST).contains(&flow.sizes.piece) {
        return whole("its piece size is zero, or more than an address space holds");
    }
    if flow.sizes.ring.is_some_and(|size| size > LARGEST) {
        return whole("its ring size is more than an address space holds");
    }
    if flow.connections.iter().any(|(from, to)| from.0.flow != flow.id || to.0.flow != flow.id) {
        return whole("it connects a block of another flow");
    }
    for block in &flow.blocks {
        shape(block).map_err(|reason| Error::refused(&block.name, reason))?;
    }
    flow.connections.iter().try_for_each(|&(from, to)| connection(flow, from, to))?;
    for (index, block) in flow.blocks.iter().enumerate() {
        all_connected(flow, index).map_err(|reason| Error::refused(&block.name, reason))?;
    }
    files::check(&flow.blocks)?;
    sorted(flow)
}

fn shape(block: &Block) -> Result<(), String> {
    if let Some(flaw) = &block.flaw {
        return Err(flaw.clone());
    }
    block.shape.ports().next().ok_or("it has no ports")?;
    block.shape.ports().try_for_each(|port| match (port.item.size(), port.per_step) {
        (0, _) => Err(format!("its items of {} have no size", port.item)),
        (_, 0) => Err("a port moves no items in a step".into()),
        _ if port.window_bytes(1) > LARGEST => Err("one step is more than a ring can hold".into()),
        _ => Ok(()),
    })
}

fn connection(
    flow: &Flow,
    Output(from, output): Output,
    Input(to, input): Input,
) -> Result<(), Error> {
    let (writer, reader) = (&flow.blocks[from.index], &flow.blocks[to.index]);
    let Some(written) = writer.shape.outputs.get(output) else {
        return Err(Error::refused(&writer.name, format!("it has no output {output}")));
    };
    let refuse = |reason| Err(Error::refused(&reader.name, reason));
    let Some(read) = reader.shape.inputs.get(input) else {
        return refuse(format!("it has no input {input}"));
    };
    if read.item != written.item {
        let [takes, gives] = [&read.item, &written.item].map(|item| {
            let same_name = read.item.name() == written.item.name();
            if same_name { format!("{item} of {} bytes", item.size()) } else { item.to_string() }
        });
        return refuse(format!("input {input} takes {takes}, but {} gives {gives}", writer.name));
    }
    let least = least_ring(written, read);
    match flow.sizes.ring {
        Some(size) if size < least => refuse(format!(
            "a ring of {} is too small for input {input}: a history of {} items, a step of {}, \
             and a step of {} from {} need {least} bytes",
            units::bytes(size as u64),
            read.history,
            read.per_step,
            written.per_step,
            writer.name,
        )),
        _ => Ok(()),
    }
}

fn all_connected(flow: &Flow, index: usize) -> Result<(), String> {
    let shape = &flow.blocks[index].shape;
    for port in 0..shape.inputs.len() {
        match flow.writers(index, port).count() {
            0 => return Err(format!("input {port} is not connected")),
            1 => {}
            count => return Err(format!("input {port} is connected {count} times")),
        }
    }
    match (0..shape.outputs.len()).find(|&port| flow.readers(index, port).next().is_none()) {
        Some(port) => Err(format!("output {port} is not connected")),
        None => Ok(()),
    }
}

fn sorted(flow: &Flow) -> Result<Vec<usize>, Error> {
    let count = flow.blocks.len();
    let mut feeders = vec![Vec::new(); count];
    flow.connections.iter().for_each(|(from, to)| feeders[to.0.index].push(from.0.index));
    let (mut order, mut placed) = (Vec::new(), vec![false; count]);
    while let Some(mut index) = placed.iter().position(|placed| !placed) {
        // Walk upstream to a block whose feeders are all placed. A longer walk is going in circles.
        let mut walked = 0;
        while let Some(&feeder) = feeders[index].iter().find(|&&feeder| !placed[feeder]) {
            (index, walked) = (feeder, walked + 1);
            if walked > count {
                let reason = "it is in a cycle: its output comes back to its input";
                return Err(Error::refused(&flow.blocks[index].name, reason));
            }
        }
        placed[index] = true;
        order.push(index);
    }
    Ok(order)
}
