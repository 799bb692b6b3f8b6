//! Says whose memory an address is. The CPU and the GPU share one address space, so a GPU address
//! can be looked up among the process's own.

use std::cell::RefCell;
use std::collections::BTreeSet;

use crate::trace::scene_log::Region;
use crate::trace::scenes::YOUR_DEVICE_BUFFER;
use doorbell_decode::effects::{Effect, Place};
use doorbell_decode::ioctl::is_card;

/// A number follows it.
pub const STAGING_BUFFER: &str = "the driver's staging buffer";
const DRIVER_HOST_MEMORY: &str = "the driver's host memory";

/// Whether a region is the program's own.
pub fn is_yours(region: &str) -> bool {
    region.starts_with("your ")
}

pub struct Places<'a> {
    buffers: Vec<&'a Region>,
    mappings: &'a [Region],
    /// The buffers that some address has been found in.
    used: RefCell<BTreeSet<usize>>,
    /// The staging buffers so far.
    staging: Vec<u64>,
}

impl<'a> Places<'a> {
    pub fn new(buffers: Vec<&'a Region>, mappings: &'a [Region]) -> Self {
        Self { buffers, mappings, used: RefCell::default(), staging: Vec::new() }
    }

    /// Places among the buffers.
    pub fn used(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        self.used.take().into_iter()
    }

    pub fn at(&self, address: u64) -> Place {
        if let Some(buffer) = self.buffer(|buffer| buffer.offset_of(address).is_some()) {
            let (region, offset) = (Some(buffer.name.clone()), buffer.offset_of(address));
            return Place { address, region, offset };
        }
        let mapping = self.mappings.iter().find(|mapping| mapping.offset_of(address).is_some());
        let region = mapping.and_then(|mapping| match &*mapping.name {
            // The driver maps host memory from its control node, or pins shared anonymous memory.
            "/dev/nvidiactl" | "/dev/zero" => Some(DRIVER_HOST_MEMORY),
            "/dev/nvidia-uvm" => Some("the driver's unified memory"),
            node => is_card(node).then_some("the driver's device memory"),
        });
        Place { address, region: region.map(String::from), offset: None }
    }

    /// [`at`](Self::at), for an address that the driver has rounded down to a page.
    pub fn page_at(&self, address: u64) -> Place {
        const LARGEST_PAGE: u64 = 64 << 10;
        let place = self.at(address);
        let just_above = |b: &Region| (1..LARGEST_PAGE).contains(&b.start.wrapping_sub(address));
        match place.offset.is_none().then(|| self.buffer(just_above)).flatten() {
            Some(buffer) => {
                Place { region: Some(format!("the first page of {}", buffer.name)), ..place }
            }
            None => place,
        }
    }

    fn buffer(&self, is_it: impl Fn(&Region) -> bool) -> Option<&Region> {
        let index = self.buffers.iter().position(|buffer| is_it(buffer))?;
        self.used.borrow_mut().insert(index);
        Some(self.buffers[index])
    }

    pub fn resolve(&mut self, effect: &mut Effect) {
        match effect {
            Effect::Copy { source, destination, .. } => {
                (*source, *destination) = (self.at(source.address), self.at(destination.address));
                self.name_staging(source, destination);
                self.name_staging(destination, source);
            }
            Effect::InlineData { destination: place, .. }
            | Effect::Fence { place, .. }
            | Effect::Wait { place, .. } => *place = self.at(place.address),
            Effect::Launch { descriptor, qmd } => {
                *descriptor = self.at(descriptor.address);
                qmd.iter_mut().for_each(|qmd| qmd.resolve(&|address| self.at(address)));
            }
            Effect::Interrupt => {}
        }
    }

    /// The program asked for its own bytes to be copied, so the driver's memory held them on the way.
    fn name_staging(&mut self, place: &mut Place, other_end: &Place) {
        let is_device =
            other_end.region.as_ref().is_some_and(|it| it.starts_with(YOUR_DEVICE_BUFFER));
        if !is_device || place.region.as_deref() != Some(DRIVER_HOST_MEMORY) {
            return;
        }
        let index = self.staging.iter().position(|&start| start == place.address);
        let index = index.unwrap_or_else(|| {
            self.staging.push(place.address);
            self.staging.len() - 1
        });
        place.region = Some(format!("{STAGING_BUFFER} {}", index + 1));
        place.offset = Some(0);
    }
}
