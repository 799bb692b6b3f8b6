//! Finding and initialising libcuda, the user-mode driver.

use std::ffi::OsStr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Once};
use std::{env, fmt, ptr};

use super::module::c_string;
use super::{Code, Device, Error, Result};
use crate::sys;

/// The soname comes first, so that LD_LIBRARY_PATH can choose a compatibility package. The rest are
/// where WSL2 and the Jetson releases keep it, which a container's loader cache may not know.
const PLACES: [&str; 6] = [
    "libcuda.so.1",
    "/usr/lib/wsl/lib/libcuda.so.1",
    "/usr/lib/aarch64-linux-gnu/nvidia/libcuda.so.1",
    "/usr/lib/aarch64-linux-gnu/tegra/libcuda.so.1",
    "/opt/nvidia/l4t-gpu-libs/nvgpu/libcuda.so.1",
    "/opt/nvidia/l4t-gpu-libs/openrm/libcuda.so.1",
];

/// An initialised libcuda.
#[derive(Clone)]
pub struct Driver {
    api: Arc<sys::Api>,
    version: Version,
    pub(super) process: Process,
}

impl Driver {
    /// `cuInit`: loads the library that `DOORBELL_LIBCUDA` names, or else the system's.
    #[doc(alias = "cuInit")]
    pub fn load() -> Result<Self> {
        // SAFETY: the system's libcuda, or the one that the user names, is trusted as any library
        // on the loader's path is.
        let open = |name: &OsStr| unsafe { Self::open(name) };
        if let Some(name) = env::var_os("DOORBELL_LIBCUDA").filter(|name| !name.is_empty()) {
            return open(&name);
        }
        // A library that loads has the last word, even if it then fails to start.
        let loads = |outcome: &Result<Self>| !matches!(outcome, Err(Error::Load { .. }));
        match open(PLACES[0].as_ref()) {
            first if loads(&first) => first,
            first => {
                PLACES[1..].iter().map(|place| open(place.as_ref())).find(loads).unwrap_or(first)
            }
        }
    }

    /// `cuInit`: loads a particular library.
    ///
    /// # Safety
    /// Its initialisers run, and any CUDA function that it exports must behave as NVIDIA's does.
    pub unsafe fn open(name: impl AsRef<OsStr>) -> Result<Self> {
        let library = name.as_ref().to_string_lossy();
        let failure = |reason: String| Error::Load {
            library: library.to_string(),
            // The loader's message starts with the file that it could not use.
            reason: reason.strip_prefix(&format!("{library}: ")).unwrap_or(&reason).into(),
            advice: "Install the NVIDIA driver, or set DOORBELL_LIBCUDA to the path of libcuda.so.1.",
        };
        // SAFETY: passed on to the caller.
        let api = unsafe { sys::Api::open(name.as_ref()) }.map_err(|e| failure(e.to_string()))?;
        if api.cuInit.get().is_err() {
            return Err(failure("it has no cuInit, so it is not a CUDA driver".into()));
        }
        // SAFETY: passed on to the caller.
        unsafe { Self::from_api(api) }
    }

    /// `cuInit`: uses a table that you have filled, as by [`sys::Api::from_resolver`].
    ///
    /// # Safety
    /// Its functions must behave as NVIDIA's do.
    pub unsafe fn from_api(api: sys::Api) -> Result<Self> {
        let mut driver = Self { api: Arc::new(api), version: Version(0), process: Process::this() };
        let mut version = 0;
        // SAFETY: the only pointer is to a local.
        unsafe {
            call!(driver, cuInit(0))?;
            call!(driver, cuDriverGetVersion(&mut version))?;
        }
        driver.version = Version(version as u32);
        Ok(driver)
    }

    /// `cuDriverGetVersion`: the newest CUDA that this driver supports.
    #[doc(alias = "cuDriverGetVersion")]
    pub fn version(&self) -> Version {
        self.version
    }

    /// `cuDeviceGetCount`: how many GPUs the driver sees.
    #[doc(alias = "cuDeviceGetCount")]
    pub fn device_count(&self) -> Result<usize> {
        self.process.check()?;
        let mut count = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self, cuDeviceGetCount(&mut count)) }?;
        Ok(count as usize)
    }

    /// `cuDeviceGet`: one of those GPUs.
    #[doc(alias = "cuDeviceGet")]
    pub fn device(&self, ordinal: usize) -> Result<Device> {
        let count = self.device_count()?;
        if ordinal >= count {
            return Err(Error::NoSuchDevice { ordinal, count });
        }
        let mut raw = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self, cuDeviceGet(&mut raw, ordinal as i32)) }?;
        Ok(Device::from_raw(self, raw))
    }

    /// The raw functions.
    #[inline]
    pub fn api(&self) -> &sys::Api {
        &self.api
    }

    /// `cuGetProcAddress`: any driver function, by its name in the manual, with the signature that
    /// it had in CUDA `version`. It needs CUDA 11.3; [`sys::Api::find`] takes an exact symbol, and
    /// works with every driver. [`Gpu::call`](super::Gpu::call) calls the result.
    ///
    /// # Safety
    /// `F` must be the type of a pointer to that function.
    #[doc(alias = "cuGetProcAddress")]
    pub unsafe fn function<F: Copy>(&self, name: &'static str, version: Version) -> Result<F> {
        let (symbol, mut address) = (c_string(name, "the function's name")?, ptr::null_mut());
        if version <= self.version {
            // SAFETY: the name ends in a NUL, and the pointer is to a local.
            let asked = unsafe {
                call!(self, cuGetProcAddress(symbol.as_ptr(), &mut address, version.0 as i32, 0))
            };
            let found = match asked {
                Ok(()) if address.is_null() => Code::NOT_FOUND.check("cuGetProcAddress"),
                other => other,
            };
            found.map_err(|error| error.about(format!("{name} as of CUDA {version}")))?;
        }
        // SAFETY: passed on to the caller. The library is never unloaded.
        Ok(unsafe { sys::Function::at(address, name, version.0) }.get()?)
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Driver(CUDA {})", self.version)
    }
}

/// A CUDA version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(u32);

impl Version {
    /// The version `major.minor`.
    pub const fn new(major: u16, minor: u8) -> Self {
        Self(major as u32 * 1000 + minor as u32 * 10)
    }

    /// 1000 × major + 10 × minor.
    pub const fn as_raw(self) -> u32 {
        self.0
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0 / 1000, self.0 % 1000 / 10)
    }
}

/// Tells a forked child from its parent with one load, where `getpid` would be a system call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Process(u32);

static FORKS: AtomicU32 = AtomicU32::new(0);

impl Process {
    pub(crate) fn this() -> Self {
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        static WATCH: Once = Once::new();
        // SAFETY: the handler only touches an atomic, which is allowed after a fork.
        WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        Self(FORKS.load(Ordering::Relaxed))
    }

    #[inline]
    pub(crate) fn check(self) -> Result<()> {
        if FORKS.load(Ordering::Relaxed) == self.0 { Ok(()) } else { Err(Error::Forked) }
    }
}
