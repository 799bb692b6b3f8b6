//! The shim's own calls of the driver. They pass no hook.

use core::ffi::{CStr, c_char};
use core::mem::transmute;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use crate::elf::Library;
use crate::hooks::Invocation;
use crate::protocol::event::memory;
use crate::protocol::functions::{self, Symbol};
use crate::{capture, loader};

pub const SUCCESS: u32 = 0;
pub const INVALID_VALUE: u32 = 1;
pub const NOT_FOUND: u32 = 500;
pub const NOT_READY: u32 = 600;

/// What can be asked of an address.
pub mod pointer {
    pub const CONTEXT: u32 = 1;
    pub const MEMORY_TYPE: u32 = 2;
    pub const IS_MANAGED: u32 = 8;
    pub const DEVICE: u32 = 9;
    pub const RANGE_START: u32 = 11;
    pub const RANGE_SIZE: u32 = 12;
}

/// Each function's address: 0 until it is looked for, and `MISSING` if the driver has none.
static ADDRESSES: [AtomicUsize; functions::COUNT] =
    [const { AtomicUsize::new(0) }; functions::COUNT];
const MISSING: usize = 1;

static HAS_MANAGED_MEMORY: AtomicBool = AtomicBool::new(false);

/// The driver that a hooked call is on its way to.
#[derive(Clone, Copy)]
pub struct Driver {
    /// An address in its library.
    near: usize,
}

impl Driver {
    pub fn of(invocation: &Invocation) -> Self {
        Self { near: invocation.target }
    }

    /// Calls a function that takes up to four integers or pointers. `None` if there is none.
    ///
    /// # Safety
    /// The arguments must be right for it.
    pub unsafe fn call(self, symbol: Symbol, [a, b, c, d]: [usize; 4]) -> Option<u32> {
        type Function = unsafe extern "C" fn(usize, usize, usize, usize) -> u32;
        // SAFETY: arguments that it does not take lie unread in registers.
        Some(unsafe { transmute::<usize, Function>(self.address(symbol)?)(a, b, c, d) })
    }

    fn address(self, symbol: Symbol) -> Option<usize> {
        let (slot, function) = (&ADDRESSES[symbol as usize], symbol.function());
        if slot.load(Relaxed) == 0 {
            let name = function.name().as_bytes();
            let found = Library::at(self.near).and_then(|library| library.export(name));
            // The call may be going to another preloaded library, which has only some functions.
            let found = found.or_else(|| loader::in_driver(name));
            slot.store(found.unwrap_or(MISSING), Relaxed);
        }
        Some(slot.load(Relaxed)).filter(|&address| address != MISSING)
    }

    /// [`Self::call`], for a function that must succeed.
    ///
    /// # Safety
    /// The arguments must be right for it.
    pub unsafe fn must(self, symbol: Symbol, arguments: [usize; 4]) -> Option<()> {
        // SAFETY: passed on to the caller.
        (unsafe { self.call(symbol, arguments) }? == SUCCESS).then_some(())
    }

    /// The values of some of the names in [`pointer`].
    pub fn attributes<const N: usize>(self, address: u64, names: [u32; N]) -> Option<[u64; N]> {
        let mut values = [0u64; N];
        let places = values.each_mut().map(core::ptr::from_mut);
        let arguments = [N, names.as_ptr() as _, places.as_ptr() as _, address as _];
        // SAFETY: each name has a place for its value. Any address may be asked about.
        unsafe { self.must(Symbol::cuPointerGetAttributes, arguments) }.map(|()| values)
    }

    /// One of the kinds in [`memory`].
    pub fn memory_at(self, address: u64) -> u8 {
        let attribute = |name| self.attributes(address, [name]).map(|[value]| value);
        match attribute(pointer::MEMORY_TYPE) {
            None => memory::UNKNOWN,
            Some(0) => memory::PAGEABLE,
            _ if has_managed_memory() && attribute(pointer::IS_MANAGED) == Some(1) => {
                memory::MANAGED
            }
            Some(1) => memory::PINNED,
            Some(_) => memory::DEVICE,
        }
    }

    /// Whether a stream has finished its work. `None` if that cannot be asked, or not safely.
    pub fn is_idle(self, stream: u64) -> Option<bool> {
        self.address(Symbol::cuStreamQuery)?;
        let result = capture::unless_any(|| {
            // SAFETY: the program is about to use this stream, or has just done so.
            unsafe { self.call(Symbol::cuStreamQuery, [stream as usize, 0, 0, 0]) }
        });
        match result?? {
            SUCCESS => Some(true),
            NOT_READY => Some(false),
            _ => None,
        }
    }

    /// Whether a stream is in a capture, spoiled or not. Asking spoils none.
    #[cold]
    pub fn is_capturing(self, stream: u64) -> Option<bool> {
        let mut status = 0u32;
        let arguments = [stream as _, &raw mut status as _, 0, 0];
        // SAFETY: the program has given the driver this stream, and there is room for the status.
        let result = unsafe { self.call(Symbol::cuStreamIsCapturing, arguments) };
        (result == Some(SUCCESS)).then_some(status != 0)
    }

    pub fn context_of(self, stream: u64) -> Option<u64> {
        let mut context = 0u64;
        let arguments = [stream as _, &raw mut context as _, 0, 0];
        // SAFETY: the program is about to use this stream, and there is room for the handle.
        let result = unsafe { self.call(Symbol::cuStreamGetCtx, arguments) };
        (result == Some(SUCCESS)).then_some(context)
    }

    /// Whether a device has its primary context.
    pub fn is_primary_active(self, device: u64) -> Option<bool> {
        let (mut flags, mut active) = (0u32, 0u32);
        let arguments = [device as _, &raw mut flags as _, &raw mut active as _, 0];
        // SAFETY: there is room for both answers, and any device may be asked about.
        let result = unsafe { self.call(Symbol::cuDevicePrimaryCtxGetState, arguments) };
        (result == Some(SUCCESS)).then_some(active != 0)
    }

    /// The name of a kernel that has just been launched. Drivers before CUDA 12.3 do not tell.
    pub fn kernel_name<'a>(self, kernel: u64) -> Option<&'a CStr> {
        // A launch takes either kind of handle.
        [Symbol::cuFuncGetName, Symbol::cuKernelGetName].into_iter().find_map(|symbol| {
            let mut name: *const c_char = core::ptr::null();
            // SAFETY: the handle is live, and the name lasts as long as it does.
            unsafe {
                let result = self.call(symbol, [&raw mut name as _, kernel as _, 0, 0]);
                (result == Some(SUCCESS) && !name.is_null()).then(|| CStr::from_ptr(name))
            }
        })
    }
}

/// Those that are known. One that is set to 0 is looked for again.
pub fn addresses() -> impl Iterator<Item = &'static AtomicUsize> {
    ADDRESSES.iter().filter(|address| address.load(Relaxed) != MISSING)
}

pub fn note_managed_memory() {
    HAS_MANAGED_MEMORY.store(true, Relaxed);
}

pub fn has_managed_memory() -> bool {
    HAS_MANAGED_MEMORY.load(Relaxed)
}
