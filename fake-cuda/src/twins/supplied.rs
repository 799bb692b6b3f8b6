//! Twins that a user supplies for kernels of their own.
//!
//! The user's program links this crate, and the library that it loads as its driver is another copy
//! of it. So the two meet only through C's types.

use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::ptr;
use std::sync::Mutex;

use bytemuck::Pod;
use doorbell_sys::*;

use super::{Launch, Twin};
use crate::state::{Outcome, require};

/// One launch of a kernel, for its twin to carry out whole. A method that panics, as any panic in a
/// twin does, kills the context as a kernel's fault would.
#[repr(C)]
pub struct Call {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    launch: *const c_void,
    argument: extern "C" fn(*const c_void, index: usize, size: usize) -> *const u8,
    reach: extern "C" fn(*const c_void, address: u64, size: usize, write: bool) -> *mut u8,
}

/// Gives whether the twin ran to its end.
type Run = unsafe extern "C" fn(twin: usize, call: &Call) -> bool;

impl Call {
    /// An argument. Memory is a `u64`, its address, and a `bool` is a `u8`.
    pub fn argument<T: Pod>(&self, index: usize) -> T {
        let bytes = (self.argument)(self.launch, index, size_of::<T>());
        assert!(!bytes.is_null(), "the kernel has no argument {index} of {} bytes", size_of::<T>());
        unsafe { bytes.cast::<T>().read_unaligned() }
    }

    /// Reads memory that the GPU can reach.
    pub fn read<T: Pod>(&self, address: u64, count: usize) -> Vec<T> {
        let mut items = vec![T::zeroed(); count];
        let bytes = bytemuck::cast_slice_mut::<T, u8>(&mut items);
        unsafe { self.reach(address, bytes.len(), false).copy_to(bytes.as_mut_ptr(), bytes.len()) };
        items
    }

    /// Writes memory that the GPU may write.
    pub fn write<T: Pod>(&self, address: u64, items: &[T]) {
        let bytes = bytemuck::cast_slice::<T, u8>(items);
        unsafe { self.reach(address, bytes.len(), true).copy_from(bytes.as_ptr(), bytes.len()) };
    }

    fn reach(&self, address: u64, size: usize, write: bool) -> *mut u8 {
        let start = (self.reach)(self.launch, address, size, write);
        assert!(
            !start.is_null(),
            "{size} bytes at {address:#x} are freed, or not the GPU's to use"
        );
        start
    }
}

/// Has the fake driver at `library` run `twin` for each launch of the kernel named `kernel`. It
/// gives false, and does nothing, if that library is a real driver.
///
/// The twin runs inside a later driver call, on that call's thread, and must make none itself.
pub fn add_twin<F: Fn(&Call) + Send + Sync + 'static>(
    library: impl AsRef<Path>,
    kernel: &str,
    twin: F,
) -> bool {
    unsafe extern "C" fn run<F: Fn(&Call)>(twin: usize, call: &Call) -> bool {
        catch_unwind(AssertUnwindSafe(|| unsafe { (*(twin as *const F))(call) })).is_ok()
    }
    let path = CString::new(library.as_ref().as_os_str().as_bytes()).expect("a path has no NUL");
    let kernel = CString::new(kernel).expect("a kernel's name has no NUL");
    unsafe {
        let loaded = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY);
        assert!(!loaded.is_null(), "{:?}", CStr::from_ptr(libc::dlerror()));
        let add: Option<unsafe extern "C" fn(*const c_char, Run, usize)> =
            std::mem::transmute(libc::dlsym(loaded, c"fake_add_twin".as_ptr()));
        add.map(|add| add(kernel.as_ptr(), run::<F>, Box::into_raw(Box::new(twin)) as usize))
    }
    .is_some()
}

static SUPPLIED: Mutex<Vec<(&'static str, Run, usize)>> = Mutex::new(Vec::new());

#[unsafe(no_mangle)]
unsafe extern "C" fn fake_add_twin(kernel: *const c_char, run: Run, twin: usize) {
    let kernel = unsafe { CStr::from_ptr(kernel) }.to_string_lossy().into_owned().leak();
    SUPPLIED.lock().unwrap().push((kernel, run, twin));
}

fn latest(kernel: &str) -> Option<(&'static str, Run, usize)> {
    SUPPLIED.lock().unwrap().iter().rfind(|supplied| supplied.0 == kernel).copied()
}

pub(super) fn find(kernel: &str) -> Option<Twin> {
    latest(kernel).map(|(name, ..)| Twin::new(name, run_supplied))
}

fn run_supplied(launch: &Launch) -> Outcome {
    extern "C" fn argument(launch: *const c_void, index: usize, size: usize) -> *const u8 {
        let found = unsafe { &*launch.cast::<Launch>() }.arguments.get(index);
        found.filter(|bytes| bytes.len() == size).map_or(ptr::null(), Vec::as_ptr)
    }
    extern "C" fn reach(launch: *const c_void, address: u64, size: usize, write: bool) -> *mut u8 {
        unsafe { &*launch.cast::<Launch>() }.reach(address, size, write).unwrap_or_default()
    }
    let (_, run, twin) = latest(launch.kernel).unwrap();
    let (blocks, threads) = (launch.shape.blocks, launch.shape.threads);
    let call = Call { blocks, threads, launch: ptr::from_ref(launch).cast(), argument, reach };
    require(unsafe { run(twin, &call) }, CUDA_ERROR_LAUNCH_FAILED)
}
