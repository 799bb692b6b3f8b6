//! Decodes an ioctl: its name, the class or command that it carries, and its status.

use serde::Serialize;

use super::tables::{self, Branch, Layout};
use super::{Named, bits, u32_at, u64_at};

/// The kernel driver behind a device node. Their request numbers overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    /// nvidia.ko's resource manager.
    ResourceManager,
    /// nvidia-uvm.ko, which owns the GPU's page tables and managed memory.
    UnifiedMemory,
    /// One of Jetson's, by its name in tegra_ioctls.tsv.
    Tegra(&'static str),
    /// WSL2's paravirtual GPU.
    Dxg,
    Other,
}

impl Driver {
    pub fn of(node: &str) -> Self {
        let name = node.trim_start_matches("/dev/").trim_start_matches("anon_inode:");
        let is_card = name.strip_prefix("nvidia").is_some_and(|minor| minor.parse::<u8>().is_ok());
        // nvhost also serves engines that are not the GPU, and those reuse its letters.
        let is_tegra_gpu = name.starts_with("nvgpu")
            || name.starts_with("nvhost")
                && ["gpu", "gm20b", "gp10b", "gv11b", "ga10b"].iter().any(|g| name.contains(g));
        match name {
            _ if is_card => Self::ResourceManager,
            _ if is_tegra_gpu => Self::Tegra("nvgpu"),
            "nvidiactl" => Self::ResourceManager,
            "nvidia-uvm" | "nvidia-uvm-tools" => Self::UnifiedMemory,
            "nvmap" => Self::Tegra("nvmap"),
            "nvhost-ctrl" => Self::Tegra("nvhost"),
            "host1x-fence" => Self::Tegra("host1x"),
            "dxg" => Self::Dxg,
            _ => Self::Other,
        }
    }
}

/// Whether `node` is one card's own, such as /dev/nvidia0. Its mappings go through that card's BARs.
pub fn is_card(node: &str) -> bool {
    Driver::of(node) == Driver::ResourceManager && !node.ends_with("ctl")
}

#[derive(Clone, Debug, Serialize)]
pub struct Ioctl {
    pub request: Named,
    /// The class that it allocates.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<Named>,
    /// The control command or heap function that it carries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Named>,
    /// The driver's own status, which can be a failure when the system call succeeds.
    pub status: Option<Named>,
    /// The memory that it concerns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub length: Option<u64>,
    #[serde(skip)]
    pub layout: Layout,
}

const RM_MAGIC: u8 = b'F';
/// NV01_MEMORY_SYSTEM_OS_DESCRIPTOR: the caller's own pages, pinned.
pub const CLASS_PINNED_PAGES: u32 = 0x71;

impl Ioctl {
    /// With no `branch`, nothing of the desktop driver's is named.
    pub fn decode(node: &str, request: u32, argument: &[u8], branch: Option<Branch>) -> Self {
        let [number, magic, ..] = request.to_le_bytes();
        let look_up = |table: &tables::Table, key, branch| {
            (table.named(key, branch).name, table.layout(key, branch, bits(request, 29, 16)))
        };
        let (name, layout) = match (Driver::of(node), branch) {
            (Driver::ResourceManager, Some(branch)) if magic == RM_MAGIC => {
                look_up(&tables::RM_IOCTLS, number.into(), branch)
            }
            (Driver::UnifiedMemory, Some(branch)) => look_up(&tables::UVM_IOCTLS, request, branch),
            (Driver::Tegra(driver), _) => {
                (tables::tegra_ioctl(driver, magic, number), Layout::default())
            }
            _ => (None, Layout::default()),
        };
        let named = |field, table: &tables::Table| {
            Some(table.named(u32_at(argument, layout.offset(field)?)?, branch?))
        };
        let wide = |field| u64_at(argument, layout.offset(field)?);
        let class = named("class", &tables::CLASSES);
        // For any other class, NV_ESC_RM_ALLOC_MEMORY's pointer is not an input.
        let has_address = class.is_none_or(|class| class.number == CLASS_PINNED_PAGES);
        Self {
            request: Named { number: request, name },
            class,
            command: named("command", &tables::CONTROLS)
                .or_else(|| named("function", &tables::HEAP_FUNCTIONS)),
            status: named("status", &tables::STATUSES),
            address: wide("address").filter(|_| has_address),
            length: wide("length").or_else(|| wide("limit")?.checked_add(1)),
            layout,
        }
    }

    /// The ioctl's name, if `branch` knows it only with arguments of other sizes.
    pub fn misfit(node: &str, request: u32, branch: Branch) -> Option<&'static str> {
        let [number, magic, ..] = request.to_le_bytes();
        let is_misfit = Driver::of(node) == Driver::ResourceManager
            && magic == RM_MAGIC
            && tables::RM_IOCTLS.has_other_size(number.into(), branch, bits(request, 29, 16));
        tables::RM_IOCTLS.named(number.into(), branch).name.filter(|_| is_misfit)
    }

    pub fn is(&self, name: &str) -> bool {
        self.request.name == Some(name)
    }

    /// Its name, then its class or command: `NV_ESC_RM_ALLOC HOPPER_DMA_COPY_A`.
    pub fn label(&self) -> String {
        let request = match self.request.name {
            Some(name) => name.to_owned(),
            None => format!("ioctl {:#010x}", self.request.number),
        };
        match self.class.or(self.command) {
            Some(detail) => format!("{request} {detail}"),
            None => request,
        }
    }

    /// Whether it allocates a channel. Every GPFIFO class ends in 6f.
    pub fn allocates_channel(&self) -> bool {
        self.class.is_some_and(|class| class.number & 0xff == 0x6f && class.number > 0xff)
    }
}

/// `EINVAL`, or the number where Linux has no name for it.
pub fn errno_name(errno: i32) -> String {
    match nix::errno::Errno::from_raw(errno) {
        nix::errno::Errno::UnknownErrno => format!("errno {errno}"),
        known => format!("{known:?}"),
    }
}
