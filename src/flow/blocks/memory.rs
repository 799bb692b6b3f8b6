//! Sources and sinks within the program: memory, closures and nothing.

use std::mem;
use std::sync::{Arc, Mutex};

use crate::flow::{Block, BlockResult, CpuWork, Item, Sample, Shape};
use crate::mutex::lock;

/// A source that has `fill` write the next items, and say how many it wrote. None is the end.
pub fn source_fn<T: Sample>(
    mut fill: impl FnMut(&mut [T]) -> BlockResult<usize> + Send + 'static,
) -> Block {
    Block::cpu("source", Shape::new().output(Item::of::<T>(), 1), move |work: &mut CpuWork<'_>| {
        let count = fill(work.output(0)?)?;
        if count == 0 {
            work.end();
        }
        work.truncate(0, count)
    })
}

/// A sink that shows each run of items to `take`.
pub fn sink_fn<T: Sample>(mut take: impl FnMut(&[T]) -> BlockResult + Send + 'static) -> Block {
    let shape = Shape::new().input(Item::of::<T>(), 1);
    Block::cpu("sink", shape, move |work: &mut CpuWork<'_>| take(work.input(0)?))
}

/// A source that gives these items once.
pub fn memory_source<T: Sample>(items: impl AsRef<[T]> + Send + 'static) -> Block {
    let mut given = 0;
    let source = source_fn(move |room: &mut [T]| {
        let rest = &items.as_ref()[given..];
        let count = rest.len().min(room.len());
        room[..count].copy_from_slice(&rest[..count]);
        given += count;
        Ok(count)
    });
    source.named("memory source")
}

/// What a [`memory_sink`] has received.
#[derive(Clone, Debug)]
pub struct Collected<T>(Arc<Mutex<Vec<T>>>);

impl<T> Collected<T> {
    /// Takes the items that have come since the last call.
    pub fn take(&self) -> Vec<T> {
        mem::take(&mut lock(&self.0))
    }
}

/// A sink that keeps its items, and the way to get them.
pub fn memory_sink<T: Sample>() -> (Block, Collected<T>) {
    let collected = Collected(Arc::default());
    let kept = collected.0.clone();
    let sink = sink_fn(move |items: &[T]| {
        let mut kept = lock(&kept);
        kept.try_reserve(items.len())?;
        kept.extend_from_slice(items);
        Ok(())
    });
    (sink.named("memory sink"), collected)
}

/// An endless source of zeros, on the host. [`Block::take`] gives it an end.
pub fn null_source(item: Item) -> Block {
    // A ring starts as zeros, and nothing else writes this one.
    Block::cpu("zeros", Shape::new().output(item, 1), |_: &mut CpuWork<'_>| Ok(()))
}

/// A sink that drops its items, on the host.
pub fn null_sink(item: Item) -> Block {
    Block::cpu("null", Shape::new().input(item, 1), |_: &mut CpuWork<'_>| Ok(()))
}
