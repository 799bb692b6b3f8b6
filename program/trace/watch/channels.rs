//! The channels that a process has: their births, engines, tokens and ends, and their rings.

use super::nvgpu::Nvgpu;
use super::rings::Ring;
use super::target::Target;
use crate::trace::scene_log::Channel;
use doorbell_decode::ioctl::Ioctl;
use doorbell_decode::ring::PARAMETERS_SIZE;
use doorbell_decode::tables::Branch;
use doorbell_decode::{u32_at, u64_at};

pub struct Tracked {
    pub channel: Channel,
    /// The driver's handle for it, or nvgpu's descriptor, until it is freed.
    pub handle: Option<u32>,
    pub ring: Ring,
}

#[derive(Default)]
pub struct Channels {
    pub all: Vec<Tracked>,
    pub nvgpu: Nvgpu,
}

impl Channels {
    /// Takes note of one of nvidia.ko's ioctls, which has succeeded.
    pub fn follow(
        &mut self,
        target: &impl Target,
        ioctl: &Ioctl,
        argument: &[u8],
        branch: Branch,
    ) -> Option<()> {
        let handle = |field| u32_at(argument, ioctl.layout.offset(field)?);
        let command = ioctl.command.and_then(|command| command.name);
        if ioctl.allocates_channel() {
            let class = ioctl.class?.number;
            // Unreadable parameters leave a channel with no slots, whose ring is then not visible.
            let channel = parameters(target, ioctl, argument, PARAMETERS_SIZE)
                .and_then(|bytes| Channel::allocated(class, &bytes, branch))
                .unwrap_or(Channel { class, ..Channel::default() });
            let ring = Ring::new(&channel, target);
            self.all.push(Tracked { channel, handle: handle("object"), ring });
        } else if ioctl.is("NV_ESC_RM_ALLOC") {
            self.with(handle("parent")?)?.channel.engines.push(ioctl.class?.number);
        } else if command == Some("NVC36F_CTRL_CMD_GPFIFO_GET_WORK_SUBMIT_TOKEN") {
            let token = u32_at(&parameters(target, ioctl, argument, 4)?, 0);
            self.with(handle("object")?)?.channel.token = token;
        } else if ioctl.is("NV_ESC_RM_FREE") {
            self.with(handle("object")?)?.handle = None;
        }
        Some(())
    }

    fn with(&mut self, handle: u32) -> Option<&mut Tracked> {
        self.all.iter_mut().rfind(|tracked| tracked.handle == Some(handle))
    }
}

/// The first `size` bytes of the parameters that an ioctl's argument points at.
pub fn parameters(
    target: &impl Target,
    ioctl: &Ioctl,
    argument: &[u8],
    size: usize,
) -> Option<Vec<u8>> {
    target.bytes(u64_at(argument, ioctl.layout.offset("parameters")?)?, size)
}
