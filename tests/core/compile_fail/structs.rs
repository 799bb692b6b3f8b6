#![allow(dead_code)]
use doorbell::driver::*;

doorbell::lend! {
    struct Frame => FrameView {
        pixels: Pinned<u8>,
    }
}

fn replace_a_field_that_a_graph_owns(graph: &mut Graph<'_, Frame>, other: Pinned<u8>) {
    let _ = std::mem::replace(graph.buffers().pixels, other);
}

struct Unchecked(Vec<u8>);

impl Lend for Unchecked {
    type View<'a> = &'a mut Vec<u8>;

    fn view(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }
}

fn main() {}
