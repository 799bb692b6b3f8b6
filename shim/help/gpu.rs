//! The GPU of the calling thread's current context.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use crate::driver::Driver;
use crate::protocol::functions::Symbol;
use crate::protocol::help::Reason;

const INTEGRATED: usize = 18;
const UNIFIED_ADDRESSING: usize = 41;
const CAN_USE_HOST_POINTER_FOR_REGISTERED_MEMORY: usize = 91;
const USES_HOST_PAGE_TABLES: usize = 100;

#[derive(Clone, Copy)]
pub struct Gpu {
    pub driver: Driver,
    pub context: u64,
    pub device: usize,
}

impl Gpu {
    /// It must be one that reaches the host's memory through a link, which staging can keep busy.
    pub fn current(driver: Driver) -> Result<Self, Reason> {
        let (mut context, mut device) = (0u64, 0u32);
        // SAFETY: each has room for its answer.
        let has_context = unsafe {
            driver.must(Symbol::cuCtxGetCurrent, [&raw mut context as _, 0, 0, 0]).is_some()
                && context != 0
                && driver.must(Symbol::cuCtxGetDevice, [&raw mut device as _, 0, 0, 0]).is_some()
        };
        if !has_context {
            return Err(Reason::BadArguments);
        }
        let gpu = Self { driver, context, device: device as usize };
        gpu.has_link().then_some(gpu).ok_or(Reason::NoLink)
    }

    fn has_link(self) -> bool {
        /// A bit for each device that was found to have one.
        static KNOWN: AtomicU64 = AtomicU64::new(0);
        let bit = 1u64.checked_shl(self.device as u32).unwrap_or(0);
        if KNOWN.load(Relaxed) & bit != 0 {
            return true;
        }
        let has_link = self.has(UNIFIED_ADDRESSING)
            && !self.has(INTEGRATED)
            && !self.has(USES_HOST_PAGE_TABLES);
        if has_link {
            KNOWN.fetch_or(bit, Relaxed);
        }
        has_link
    }

    /// Whether it sees registered memory at the host's address, as it does what the driver allocates.
    pub fn registers_like_it_allocates(self) -> bool {
        self.has(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEMORY)
    }

    fn has(self, attribute: usize) -> bool {
        let mut value = 0i32;
        let arguments = [&raw mut value as _, attribute, self.device, 0];
        // SAFETY: there is room for the answer.
        unsafe { self.driver.must(Symbol::cuDeviceGetAttribute, arguments) }.is_some() && value != 0
    }

    /// As in sysfs, and padded with zeros.
    pub fn pci_address(self) -> [u8; 32] {
        let mut address = [0u8; 32];
        let arguments = [address.as_mut_ptr() as _, address.len() - 1, self.device, 0];
        // SAFETY: the buffer is longer than the driver is told.
        unsafe { self.driver.call(Symbol::cuDeviceGetPCIBusId, arguments) };
        address.make_ascii_lowercase();
        address
    }
}
