//! Says whose memory an address is. The CPU and the GPU share one address space, so a GPU address
//! can be looked up among the process's own.

use crate::trace::scene_log::{Region, SceneLog};
use crate::trace::scenes::YOUR_DEVICE_BUFFER;
use doorbell_decode::effects::{Effect, Place};
use doorbell_decode::ioctl::is_card;

/// A number follows it.
pub const STAGING_BUFFER: &str = "the driver's staging buffer";
const DRIVER_HOST_MEMORY: &str = "the driver's host memory";

pub struct Places<'a> {
    capture: &'a SceneLog,
    /// The staging buffers so far.
    staging: Vec<u64>,
}

impl<'a> Places<'a> {
    pub fn new(capture: &'a SceneLog) -> Self {
        Self { capture, staging: Vec::new() }
    }

    pub fn at(&self, address: u64) -> Place {
        let holds = |region: &&Region| region.offset_of(address).is_some();
        if let Some(buffer) = self.capture.buffers.iter().find(holds) {
            let (region, offset) = (Some(buffer.name.clone()), buffer.offset_of(address));
            return Place { address, region, offset };
        }
        let mapping = self.capture.mappings.iter().find(holds);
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
        let just_above = |b: &&Region| (1..LARGEST_PAGE).contains(&b.start.wrapping_sub(address));
        match self.capture.buffers.iter().find(just_above) {
            Some(buffer) => {
                let region = Some(format!("the first page of {}", buffer.name));
                Place { address, region, offset: None }
            }
            None => self.at(address),
        }
    }

    pub fn resolve(&mut self, effect: &mut Effect) {
        match effect {
            Effect::Copy { source, destination, .. } => {
                (*source, *destination) = (self.at(source.address), self.at(destination.address));
                // The scene asked for its own bytes to go there, so they were put here on the way.
                if source.region.as_deref() == Some(DRIVER_HOST_MEMORY)
                    && destination.region.as_deref() == Some(YOUR_DEVICE_BUFFER)
                {
                    self.name_staging(source);
                }
            }
            Effect::InlineData { destination: place, .. }
            | Effect::Fence { place, .. }
            | Effect::Wait { place, .. }
            | Effect::Launch { descriptor: place } => *place = self.at(place.address),
            Effect::Interrupt => {}
        }
    }

    fn name_staging(&mut self, place: &mut Place) {
        let index = self.staging.iter().position(|&start| start == place.address);
        let index = index.unwrap_or_else(|| {
            self.staging.push(place.address);
            self.staging.len() - 1
        });
        place.region = Some(format!("{STAGING_BUFFER} {}", index + 1));
        place.offset = Some(0);
    }
}
