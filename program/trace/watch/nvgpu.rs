//! Finds the rings and pushbuffers of a Jetson's channels among the process's own mappings.
//!
//! nvgpu is given them as dma-bufs, so each is known by its file. The GPU's addresses need not be the
//! CPU's there, and are turned into places in those files too.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::os::unix::fs::MetadataExt;

use super::channels::Tracked;
use super::mappings::{self, Mapping};
use super::rings::Ring;
use super::target::Target;
use crate::trace::scene_log::Channel;
use doorbell_decode::nvgpu::{InBuffer, Request, classes_beside};

#[derive(Default)]
pub struct Nvgpu {
    /// The class of an engine of each channel, by its descriptor.
    engines: HashMap<u32, u32>,
    /// The ring and USERD of each channel, by its place among the channels.
    rings: HashMap<usize, [Option<InFile>; 2]>,
    /// What the GPU has at each address, and how much of it.
    buffers: BTreeMap<u64, (InFile, u64)>,
    mappings: Vec<Mapping>,
}

#[derive(Clone)]
struct InFile {
    path: String,
    inode: u64,
    size: u64,
    offset: u64,
}

impl Nvgpu {
    /// Takes note of a request on `descriptor`, which has succeeded.
    pub fn follow(
        &mut self,
        target: &impl Target,
        descriptor: u32,
        request: Request,
        channels: &mut Vec<Tracked>,
    ) {
        match request {
            Request::Bind { slots, token, ring, userd } => {
                // The descriptor has been closed and used again.
                let earlier = channels.iter_mut().filter(|it| it.handle == Some(descriptor));
                earlier.for_each(|tracked| tracked.handle = None);
                self.rings.insert(channels.len(), [ring, userd].map(|it| InFile::of(target, it)));
                let channel = Channel { slots, token: Some(token), ..Channel::default() };
                let ring = Ring::new(&channel, target);
                channels.push(Tracked { channel, handle: Some(descriptor), ring });
            }
            Request::Engine(class) => _ = self.engines.insert(descriptor, class),
            Request::Map { address, length, from } => {
                if let Some(file) = InFile::of(target, from) {
                    let length = if length == 0 { file.size } else { length };
                    self.buffers.insert(address, (file, length));
                }
            }
            Request::Unmap { address } => _ = self.buffers.remove(&address),
        }
    }

    /// Looks at where things are mapped now. A process may map a ring before or after it binds it.
    pub fn locate(&mut self, target: &impl Target, channels: &mut [Tracked]) {
        if self.rings.is_empty() {
            return;
        }
        self.mappings = mappings::shared(&target.folder());
        for (&index, files) in &self.rings {
            let Tracked { channel, handle, ring } = &mut channels[index];
            let engine = handle.and_then(|descriptor| self.engines.get(&descriptor));
            if let Some([class, engines @ ..]) = engine.and_then(|&class| classes_beside(class)) {
                (channel.class, channel.engines) = (class, engines.to_vec());
            }
            let [start, userd] = files.each_ref().map(|it| it.as_ref()?.address(&self.mappings, 0));
            match start.zip(userd) {
                Some((start, userd)) if channel.ring == 0 => {
                    (channel.ring, channel.userd) = (start, Some(userd));
                    *ring = Ring::new(channel, target);
                }
                // nvgpu frees a channel when its descriptor is closed, which is not seen.
                None if channel.ring != 0 => *handle = None,
                _ => {}
            }
        }
    }

    /// Where the CPU has what the GPU has at `address`. With any other driver they are the same.
    pub fn on_cpu(&self, address: u64) -> Option<u64> {
        if self.rings.is_empty() {
            return Some(address);
        }
        let (start, (file, length)) = self.buffers.range(..=address).next_back()?;
        file.address(&self.mappings, Some(address - start).filter(|offset| offset < length)?)
    }
}

impl InFile {
    fn of(target: &impl Target, InBuffer { descriptor, offset }: InBuffer) -> Option<Self> {
        let link = target.folder().join(format!("fd/{descriptor}"));
        let (path, file) = (fs::read_link(&link).ok()?, fs::metadata(&link).ok()?);
        let path = path.to_str()?.trim_end_matches(" (deleted)").to_owned();
        // Before Linux 5.3 all dma-bufs share one anonymous inode, and cannot be told apart.
        path.starts_with('/').then(|| Self { path, inode: file.ino(), size: file.len(), offset })
    }

    fn address(&self, mappings: &[Mapping], further: u64) -> Option<u64> {
        let offset = self.offset.checked_add(further)?;
        let mut own =
            mappings.iter().filter(|it| it.inode == self.inode && it.region.name == self.path);
        own.find_map(|it| {
            let within =
                offset.checked_sub(it.offset).filter(|&within| within < it.region.length)?;
            Some(it.region.start + within)
        })
    }
}
