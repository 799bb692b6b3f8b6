//! One ioctl or mmap of a traced program, decoded.

use serde::Serialize;

use doorbell_decode::ioctl::{CLASS_PINNED_PAGES, Ioctl};

/// What tells one row of the report from another.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Kind {
    /// The ioctl with its class or command, or `mmap`.
    pub name: String,
    pub node: String,
    /// The driver API call that caused it, where that can be told.
    pub call: Option<String>,
}

pub struct Seen {
    pub kind: Kind,
    pub process: u32,
    pub thread: u32,
    /// Seconds since the program started.
    pub at: f64,
    pub seconds: f64,
    pub bytes: Option<u64>,
    pub error: Option<String>,
    pub(super) is_ioctl: bool,
    pub(super) activity: Activity,
}

/// What an ioctl is for, most telling first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Activity {
    CreatingContexts,
    Pinning,
    Allocating,
    Migrating,
    Freeing,
    CreatingChannels,
    Other,
}

impl Activity {
    pub fn of(ioctl: &Ioctl) -> Self {
        let detail = ioctl.class.or(ioctl.command).and_then(|detail| detail.name);
        match (ioctl.request.name.unwrap_or_default(), detail.unwrap_or_default()) {
            _ if ioctl.class.is_some_and(|c| c.number == CLASS_PINNED_PAGES) => Self::Pinning,
            _ if ioctl.allocates_channel() => Self::CreatingChannels,
            ("UVM_REGISTER_GPU_VASPACE" | "NVGPU_GPU_IOCTL_ALLOC_AS", _) => Self::CreatingContexts,
            (_, "NV01_MEMORY_SYSTEM") | ("NVMAP_IOC_FROM_VA", _) => Self::Pinning,
            (_, "NV01_MEMORY_LOCAL_USER" | "NVOS32_FUNCTION_ALLOC_SIZE") => Self::Allocating,
            ("NVMAP_IOC_ALLOC", _) => Self::Allocating,
            ("UVM_MIGRATE", _) => Self::Migrating,
            ("NV_ESC_RM_FREE" | "UVM_FREE" | "NVMAP_IOC_FREE", _) => Self::Freeing,
            _ => Self::Other,
        }
    }
}
