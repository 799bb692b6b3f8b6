//! The machines that the fake can be. A copy of the library named `libcuda-NAME.so` is that one.

#[derive(Clone, Copy, Debug)]
pub struct Profile {
    pub name: &'static str,
    /// The CUDA version. Tests hide the functions that are newer.
    pub version: u32,
    /// The newest PTX that loads, as 10 × major + minor.
    pub ptx: u32,
    pub devices: usize,
    pub capability: (i32, i32),
    pub copy_engines: i32,
    pub integrated: bool,
    pub register: bool,
    /// Whether the device sees registered memory at its host address.
    pub registered_at_host_address: bool,
    pub vmm: bool,
    pub concurrent_managed: bool,
    pub host_atomics: bool,
    pub host_page_tables: bool,
    pub pin_limit: usize,
}

pub const DEVICE_MEMORY: usize = 2 << 30;
pub const MULTIPROCESSORS: usize = 4;

impl Profile {
    pub fn cooperates(&self) -> bool {
        self.capability >= (6, 0)
    }

    pub fn has_clusters(&self) -> bool {
        self.capability >= (9, 0)
    }

    /// The shared memory that a kernel's blocks can be allowed.
    pub fn most_shared(&self) -> i32 {
        match self.capability.0 {
            ..7 => 48 << 10,
            7 => 96 << 10,
            8 => 163 << 10,
            9.. => 227 << 10,
        }
    }
}

pub const DISCRETE: Profile = Profile {
    name: "discrete",
    version: 13000,
    ptx: 90,
    devices: 1,
    capability: (9, 0),
    copy_engines: 3,
    integrated: false,
    register: true,
    registered_at_host_address: true,
    vmm: true,
    concurrent_managed: true,
    host_atomics: false,
    host_page_tables: false,
    pin_limit: 4 << 30,
};
pub const TWO_GPUS: Profile = Profile { name: "two-gpus", devices: 2, ..DISCRETE };
pub const WSL2: Profile = Profile {
    name: "wsl2",
    registered_at_host_address: false,
    vmm: false,
    concurrent_managed: false,
    pin_limit: 512 << 20,
    ..DISCRETE
};
pub const THOR: Profile = Profile {
    name: "thor",
    capability: (11, 0),
    copy_engines: 2,
    integrated: true,
    host_atomics: true,
    host_page_tables: true,
    ..DISCRETE
};
pub const ORIN: Profile = Profile {
    name: "orin",
    version: 12060,
    ptx: 85,
    capability: (8, 7),
    concurrent_managed: false,
    host_page_tables: false,
    ..THOR
};
pub const XAVIER: Profile = Profile {
    name: "xavier",
    version: 11040,
    ptx: 74,
    capability: (7, 2),
    copy_engines: 1,
    ..ORIN
};
pub const TX2: Profile = Profile {
    name: "tx2",
    version: 10020,
    ptx: 65,
    capability: (6, 2),
    register: false,
    vmm: false,
    host_atomics: false,
    ..XAVIER
};
pub const NANO: Profile = Profile { name: "nano", capability: (5, 3), ..TX2 };

/// A driver on a machine without a GPU.
pub const NO_DEVICE: Profile = Profile { name: "no-device", devices: 0, ..DISCRETE };
/// The toolkit's stub, which fails every call.
pub const STUB: Profile = Profile { name: "stub", ..NO_DEVICE };

pub const JETSONS: [Profile; 5] = [NANO, TX2, XAVIER, ORIN, THOR];
pub const WORKING: [Profile; 8] = [DISCRETE, TWO_GPUS, WSL2, NANO, TX2, XAVIER, ORIN, THOR];

/// The profile that this copy's file name asks for, or the name that it links to.
pub(crate) fn of_this_copy() -> Profile {
    let path = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(of_this_copy as *const libc::c_void, &mut info);
        std::ffi::CStr::from_ptr(info.dli_fname).to_string_lossy()
    };
    let path = std::fs::read_link(&*path).unwrap_or_else(|_| path.as_ref().into());
    let mut all = WORKING.into_iter().chain([NO_DEVICE, STUB]);
    all.find(|profile| path.ends_with(format!("libcuda-{}.so", profile.name))).unwrap_or(DISCRETE)
}
