//! `cuGetProcAddress`, and the functions that it gives when asked for the per-thread stream.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;

use doorbell_sys::*;

use super::blocking::cuMemcpyAsync;
use super::copy::{
    cuMemcpy2DAsync_v2, cuMemcpyDtoDAsync_v2, cuMemcpyDtoHAsync_v2, cuMemcpyHtoDAsync_v2,
};
use super::launch::cuLaunchKernel;
use super::stream::{cuStreamQuery, cuStreamSynchronize};
use crate::state::{State, lock};
use crate::work::Stream;

/// Per-thread streams have keys from here on. Nobody destroys them, so they are never a leak.
pub const FIRST_PER_THREAD_STREAM: usize = 1 << 40;
pub const PER_THREAD_HANDLE: usize = 2;

const ASK_FOR_PER_THREAD: u64 = 2;
/// Those that it finds besides the ones that `doorbell-sys` binds.
const UNBOUND: [(&str, u32); 2] = [("cuCtxGetDevice", 2000), ("cuGetProcAddress_v2", 12000)];

/// `CUdriverProcAddressQueryResult`.
const FOUND: u32 = 0;
const NO_SUCH_SYMBOL: u32 = 1;
const VERSION_TOO_OLD: u32 = 2;

impl State {
    /// The key of this thread's own stream on `device`, which is made on first use.
    pub fn per_thread_stream(&mut self, device: usize) -> usize {
        thread_local!(static KEYS: RefCell<HashMap<usize, usize>> = RefCell::default());
        let new = || FIRST_PER_THREAD_STREAM + self.new_handle();
        let key = KEYS.with_borrow_mut(|keys| *keys.entry(device).or_insert_with(new));
        self.streams.entry(key).or_insert_with(|| Stream::new(device, true, 0));
        key
    }
}

macro_rules! per_thread {
    ($(fn $name:ident = $plain:ident($($before:ident: $b:ty,)* @stream $(, $after:ident: $a:ty)*);)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($before: $b,)* stream: CUstream $(, $after: $a)*) -> CUresult {
            let stream = if stream.is_null() { PER_THREAD_HANDLE as CUstream } else { stream };
            unsafe { $plain($($before,)* stream $(, $after)*) }
        }
    )*};
}

per_thread! {
    fn cuMemcpyHtoDAsync_v2_ptsz = cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, size: usize, @stream);
    fn cuMemcpyDtoHAsync_v2_ptsz = cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, size: usize, @stream);
    fn cuMemcpyDtoDAsync_v2_ptsz = cuMemcpyDtoDAsync_v2(to: CUdeviceptr, from: CUdeviceptr, size: usize, @stream);
    fn cuMemcpyAsync_ptsz = cuMemcpyAsync(to: u64, from: u64, size: usize, @stream);
    fn cuMemcpy2DAsync_v2_ptsz = cuMemcpy2DAsync_v2(copy: *const CUDA_MEMCPY2D, @stream);
    fn cuStreamQuery_ptsz = cuStreamQuery(@stream);
    fn cuStreamSynchronize_ptsz = cuStreamSynchronize(@stream);
    fn cuLaunchKernel_ptsz = cuLaunchKernel(function: CUfunction, x: u32, y: u32, z: u32, tx: u32, ty: u32, tz: u32,
        shared: u32, @stream, parameters: *mut *mut c_void, extra: *mut *mut c_void);
}

/// This library's own definition of `symbol`, whatever a preloaded library exports or hands out.
unsafe fn own_address(symbol: &str) -> *mut c_void {
    type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;
    unsafe {
        let mut this = std::mem::zeroed();
        libc::dladdr(own_address as *const c_void, &mut this);
        let this = libc::dlopen(this.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let glibc = libc::dlopen(c"libdl.so.2".as_ptr(), libc::RTLD_LAZY);
        let dlsym =
            std::mem::transmute::<*mut c_void, Dlsym>(libc::dlsym(glibc, c"dlsym".as_ptr()));
        dlsym(this, CString::new(symbol).unwrap().as_ptr())
    }
}

/// The newest version of a function that CUDA `version` had. It works before `cuInit`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuGetProcAddress_v2(
    name: *const c_char,
    function: *mut *mut c_void,
    version: c_int,
    flags: u64,
    status: *mut u32,
) -> CUresult {
    let profile = lock().profile;
    if profile.name == "stub" {
        return CUDA_ERROR_STUB_LIBRARY;
    }
    if name.is_null() || function.is_null() || flags > ASK_FOR_PER_THREAD {
        return CUDA_ERROR_INVALID_VALUE;
    }
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    let versions = Api::SYMBOLS.iter().chain(&UNBOUND).filter(|(symbol, since)| {
        symbol.split('_').next() == Some(&name) && *since <= profile.version
    });
    let newest = versions.clone().filter(|it| it.1 as c_int <= version).max_by_key(|it| it.1);
    let address = newest.map_or(null_mut(), |(symbol, _)| unsafe {
        let variant = own_address(&format!("{symbol}_ptsz"));
        if flags == ASK_FOR_PER_THREAD && !variant.is_null() {
            variant
        } else {
            own_address(symbol)
        }
    });
    unsafe {
        *function = address;
        if let Some(status) = status.as_mut() {
            let missing = if versions.count() == 0 { NO_SUCH_SYMBOL } else { VERSION_TOO_OLD };
            *status = if address.is_null() { missing } else { FOUND };
        }
    }
    CUDA_SUCCESS
}

/// The first version has no status, and fails where it finds nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuGetProcAddress(
    name: *const c_char,
    function: *mut *mut c_void,
    version: c_int,
    flags: u64,
) -> CUresult {
    match unsafe { cuGetProcAddress_v2(name, function, version, flags, null_mut()) } {
        CUDA_SUCCESS if unsafe { *function }.is_null() => CUDA_ERROR_NOT_FOUND,
        result => result,
    }
}
