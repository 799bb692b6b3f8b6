//! Frames from a file, over and over. Reading one into the ring stands for a camera's DMA, and
//! keeps the file itself from being changed.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;

use doorbell::Gpu;
use memmap2::MmapMut;

use super::Result;
use super::image::Layout;
use super::source::{Buffer, Memory, RING_BUFFERS, Source};

pub struct Recording {
    file: File,
    layout: Layout,
    frames: usize,
    next: usize,
    ring: Vec<Buffer>,
}

impl Recording {
    pub fn open(gpu: &Gpu, path: &Path, layout: Layout) -> Result<Self> {
        let name = path.display();
        let failed = |error| format!("cannot read {name}: {error}. Check the path and its mode.");
        let about = path.metadata().map_err(failed)?;
        if !about.is_file() {
            return Err(format!("{name} is no regular file. Name a camera with --device.").into());
        }
        let (size, each) = (about.len() as usize, layout.bytes());
        if size == 0 {
            return Err(format!("{name} is empty. Give a file with at least one frame.").into());
        }
        if !size.is_multiple_of(each) {
            return Err(format!(
                "{name} has {size} bytes, which is no whole number of frames of {each}. Give its \
                 --width, --height and --format."
            )
            .into());
        }
        Self::new(gpu, File::open(path).map_err(failed)?, size / each, layout)
    }

    /// Dim noise in a temporary file. Their number is prime to the ring's, so a buffer never gets
    /// the same frame twice in a row.
    pub fn random(gpu: &Gpu, layout: Layout) -> Result<Self> {
        const FRAMES: u8 = 7;
        let failed = |error| format!("cannot write a temporary file: {error}. Set TMPDIR.");
        let mut file = tempfile::tempfile().map_err(failed)?;
        for darkest in 0..FRAMES {
            let frame = Vec::from_iter((0..layout.bytes()).map(|_| fastrand::u8(darkest..128)));
            file.write_all(&frame).map_err(failed)?;
        }
        Self::new(gpu, file, FRAMES.into(), layout)
    }

    fn new(gpu: &Gpu, file: File, frames: usize, layout: Layout) -> Result<Self> {
        let mut ring = Vec::new();
        for index in 0..RING_BUFFERS {
            let memory = Memory::new(gpu, MmapMut::map_anon(layout.bytes())?)?;
            ring.push(Buffer { index, memory });
        }
        Ok(Self { file, layout, frames, next: 0, ring })
    }

    fn read(&self, number: usize, frame: &mut [u8]) -> Result<()> {
        let number = number % self.frames;
        self.file.read_exact_at(frame, (number * frame.len()) as u64).map_err(|error| {
            format!("cannot read frame {number}: {error}. The file must not change meanwhile.")
                .into()
        })
    }
}

impl Source for Recording {
    fn layout(&self) -> Layout {
        self.layout
    }

    fn ring(&self) -> &[Buffer] {
        &self.ring
    }

    fn restart(&mut self) -> Result<()> {
        self.next = 0;
        Ok(())
    }

    fn take(&mut self) -> Result<Buffer> {
        let mut buffer = self.ring.remove(0);
        self.read(self.next, buffer.memory.mapping())?;
        self.next += 1;
        Ok(buffer)
    }

    fn give_back(&mut self, buffer: Buffer) -> Result<()> {
        self.ring.push(buffer);
        Ok(())
    }

    fn reread(&self, number: usize) -> Result<Option<Vec<u8>>> {
        let mut frame = vec![0; self.layout.bytes()];
        self.read(number, &mut frame).map(|()| Some(frame))
    }
}
