//! The GPU's work on one frame: a graph that is recorded once, and pointed at each frame.

use doorbell::driver::{DeviceBuffer, Graph, Grid, Kernel, Pinned, PinnedSlice, Queue, Value};
use doorbell::{Gpu, Result, lend};

use super::image::{Histogram, Layout};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// The kernels read and write the ring's own buffer.
    InPlace,
    /// The frame is uploaded, the kernels work in device memory, and the result is downloaded.
    WithCopies,
}

/// The nodes that name the frame, numbered as they are recorded: in place, and with copies.
const COUNT_NODE: usize = 1;
const APPLY_NODE: usize = 3;
const UPLOAD_NODE: usize = 0;

/// One thread for each level of luma.
const ONE_BLOCK: Grid = Grid::new(1, 256);

lend! {
    /// A ticket owns its graph, so each frame in flight has one of these.
    pub struct Equaliser => EqualiserView {
        graph: Graph<'static, (Parts, HostMemory)>,
        /// The same as the graph's, for setting its nodes.
        parts: Parts,
    }
}

lend! {
    #[derive(Clone)]
    pub struct Parts => PartsView {
        mode: Value<Mode>,
        layout: Value<Layout>,
        grid: Value<Grid>,
        count_luma: Kernel,
        make_curve: Kernel,
        apply_curve: Kernel,
        bins: DeviceBuffer<u32>,
        curve: DeviceBuffer<u8>,
        /// The frame's copy. In place, it only stands in for the frame while recording.
        image: DeviceBuffer<u8>,
    }
}

lend! {
    pub struct HostMemory => HostMemoryView {
        histogram: Pinned<u32>,
        /// What the upload is recorded with. In place, this and `output` are empty.
        blank: Pinned<u8>,
        output: Pinned<u8>,
    }
}

impl Equaliser {
    pub fn new(gpu: &Gpu, layout: Layout, mode: Mode) -> Result<Self> {
        let module = gpu.load_ptx(include_str!("kernels.ptx"))?;
        let count_luma = module.kernel("count_luma")?;
        let grid = Grid::new(count_luma.resident_blocks(ONE_BLOCK)?, 256);
        let parts = Parts {
            mode: Value(mode),
            layout: Value(layout),
            grid: Value(grid.at_most(layout.bytes() / 4)),
            count_luma,
            make_curve: module.kernel("make_curve")?,
            apply_curve: module.kernel("apply_curve")?,
            bins: gpu.alloc(256)?,
            curve: gpu.alloc(256)?,
            image: gpu.alloc(layout.bytes())?,
        };
        let copied = if mode == Mode::WithCopies { layout.bytes() } else { 0 };
        let host = HostMemory {
            histogram: gpu.pinned(256)?,
            blank: gpu.pinned(copied)?,
            output: gpu.pinned(copied)?,
        };
        let graph =
            gpu.capture_with((parts.clone(), host), |c, (p, host)| record(c.queue()?, p, host))?;
        Ok(Self { graph, parts })
    }

    /// Of the last frame, as it arrived.
    pub fn histogram(&mut self) -> Histogram {
        let histogram = self.graph.buffers().1.histogram;
        std::array::from_fn(|level| histogram[level])
    }

    /// The last frame, equalised, given the buffer in which it arrived.
    pub fn output<'a>(&'a mut self, buffer: &'a [u8]) -> &'a [u8] {
        match self.parts.mode.0 {
            Mode::InPlace => buffer,
            Mode::WithCopies => self.graph.buffers().1.output,
        }
    }
}

fn record<'q>(q: Queue<'q>, p: PartsView<'q>, host: HostMemoryView<'q>) -> Result<()> {
    let histogram = host.histogram.mapped_mut(q.gpu())?;
    if p.mode.0 == Mode::WithCopies {
        q.upload(host.blank, p.image)?;
    }
    q.fill(p.bins, 0)?;
    // SAFETY: the arguments and blocks are as kernels.cu has them. The image is as large as the
    // layout says, and the other buffers have 256 items.
    unsafe {
        q.launch(p.count_luma, p.grid.0, (p.image, p.layout, p.bins))?;
        q.launch(p.make_curve, ONE_BLOCK, (p.bins, p.layout, p.curve, histogram))?;
        q.launch(p.apply_curve, p.grid.0, (p.image, p.layout, p.curve))?;
    }
    if p.mode.0 == Mode::WithCopies {
        q.download(p.image, host.output)?;
    }
    Ok(())
}

impl<'q> EqualiserView<'q> {
    pub fn process(self, q: Queue<'q>, frame: &'q mut PinnedSlice<u8>) -> Result<()> {
        let p = self.parts;
        let frame = frame.slice_mut(..p.layout.0.bytes())?;
        q.replay_with(self.graph, |u| match p.mode.0 {
            Mode::WithCopies => u.upload(UPLOAD_NODE, frame, p.image),
            Mode::InPlace => {
                let frame = frame.mapped_mut(q.gpu())?;
                // SAFETY: as in `record`. The frame is as large as the image, and starts a page.
                unsafe {
                    u.launch(COUNT_NODE, p.count_luma, p.grid.0, (frame, p.layout, p.bins))?;
                    u.launch(APPLY_NODE, p.apply_curve, p.grid.0, (frame, p.layout, p.curve))
                }
            }
        })
    }
}
