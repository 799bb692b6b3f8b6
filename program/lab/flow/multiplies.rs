//! The flow that these experiments run.

use crate::lab::failure::Failure;
use doorbell::flow::{self, Block, Flow, Item, blocks};

/// What each multiply multiplies by. A power of two keeps every product exact.
pub const FACTOR: f32 = 2.0;
pub const WRONG_ITEMS: &str = "the items that arrived are not those that were sent";

/// A source, this many multiplies, and a sink.
pub fn multiplies(source: Block, count: usize, sink: Block) -> Flow {
    let middle = (0..count).map(|_| blocks::multiply_by(Item::F32, FACTOR));
    let mut flow = Flow::new();
    flow.chain([source].into_iter().chain(middle).chain([sink]));
    flow
}

impl From<flow::Error> for Failure {
    fn from(error: flow::Error) -> Self {
        match error {
            flow::Error::Gpu(error) => error.into(),
            other => Self::Check(other.to_string()),
        }
    }
}
