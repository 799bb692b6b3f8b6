//! Stands between a program and glibc's `ioctl` and `mmap`. Every call goes through unchanged, and
//! those on a GPU's device node are reported afterwards. `mremap` is here for [`help::rejoin`].

use core::ffi::{CStr, c_int, c_long, c_ulong, c_void};
use core::mem::transmute;
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::doorbell::forget_guards;
use crate::record::{self, Record};
use crate::sys::{self, number};
use crate::{argument, help, loader, node, report};

type Ioctl = unsafe extern "C" fn(c_int, c_ulong, ...) -> c_int;
type Mmap = unsafe extern "C" fn(usize, usize, c_int, c_int, c_int, i64) -> usize;
type Mremap = unsafe extern "C" fn(usize, usize, usize, c_int, ...) -> usize;
type Munmap = unsafe extern "C" fn(usize, usize) -> c_int;

// The next definition of each function. Until they are found, as while an allocator sets itself
// up, calls go straight to the kernel.
static NEXT_IOCTL: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
static NEXT_MMAP: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
static NEXT_MREMAP: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
static NEXT_MUNMAP: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

pub fn find_next_definitions() {
    let next = |name: &CStr| loader::find(sys::RTLD_NEXT, name.as_ptr()) as *mut c_void;
    NEXT_IOCTL.store(next(c"ioctl"), Relaxed);
    NEXT_MMAP.store(next(c"mmap"), Relaxed);
    NEXT_MREMAP.store(next(c"mremap"), Relaxed);
    NEXT_MUNMAP.store(next(c"munmap"), Relaxed);
}

/// `ioctl`. Both architectures pass its variadic argument as they would a named one.
///
/// # Safety
/// As for glibc's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ioctl(fd: c_int, request: c_ulong, argument: usize) -> c_int {
    let node = report::is_wanted().then(|| node::of_ioctl(fd, request as u32)).flatten();
    let start = sys::now();
    // SAFETY: the pointer is null or the next `ioctl`, and the arguments are the caller's.
    let result = unsafe {
        match transmute::<*mut c_void, Option<Ioctl>>(NEXT_IOCTL.load(Relaxed)) {
            Some(next) => next(fd, request, argument),
            None => sys::syscall(number::IOCTL, c_long::from(fd), request, argument) as c_int,
        }
    };
    if let Some(node) = node {
        report_call(record::IOCTL, node, start, result < 0, |record| {
            record.descriptor = fd.into();
            record.request = request as u32;
            record.address = argument as u64;
            record.length = argument::copy(record) as u64;
        });
    }
    result
}

/// `mmap`.
///
/// # Safety
/// As for glibc's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mmap(
    address: usize,
    length: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: i64,
) -> usize {
    if flags & sys::MAP_FIXED != 0 {
        forget_guards(address, length);
    }
    let shared_file = flags & (sys::MAP_SHARED | sys::MAP_ANONYMOUS) == sys::MAP_SHARED;
    let watched = shared_file.then(|| node::of(fd)).flatten().map(|node| (node, sys::now()));
    // SAFETY: the pointer is null or the next `mmap`, and the arguments are the caller's.
    let result = unsafe {
        match transmute::<*mut c_void, Option<Mmap>>(NEXT_MMAP.load(Relaxed)) {
            Some(next) => next(address, length, protection, flags, fd, offset),
            None => {
                let [protection, flags, fd] = [protection, flags, fd].map(c_long::from);
                sys::syscall(number::MMAP, address, length, protection, flags, fd, offset) as usize
            }
        }
    };
    if let Some((node, start)) = watched {
        report_call(record::MMAP, node, start, result == sys::MAP_FAILED, |record| {
            record.request = protection as u32;
            record.address = result as u64;
            record.length = length as u64;
        });
    }
    result
}

/// `mmap64`, which is `mmap` on a 64-bit machine.
///
/// # Safety
/// As for glibc's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mmap64(
    address: usize,
    length: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: i64,
) -> usize {
    // SAFETY: the arguments are the caller's.
    unsafe { mmap(address, length, protection, flags, fd, offset) }
}

/// `mremap`. Its last argument is variadic, as `ioctl`'s is.
///
/// # Safety
/// As for glibc's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mremap(
    address: usize,
    length: usize,
    new_length: usize,
    flags: c_int,
    to: usize,
) -> usize {
    const EFAULT: c_int = 14;
    // SAFETY: the pointer is null or the next `mremap`, and the arguments are the caller's.
    let remap = || unsafe {
        match transmute::<*mut c_void, Option<Mremap>>(NEXT_MREMAP.load(Relaxed)) {
            Some(next) => next(address, length, new_length, flags, to),
            None => {
                let flags = c_long::from(flags);
                sys::syscall(number::MREMAP, address, length, new_length, flags, to) as usize
            }
        }
    };
    match remap() {
        sys::MAP_FAILED if sys::errno() == EFAULT && help::rejoin(address, length) => remap(),
        result => result,
    }
}

/// `munmap`.
///
/// # Safety
/// As for glibc's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn munmap(address: usize, length: usize) -> c_int {
    forget_guards(address, length);
    // SAFETY: the pointer is null or the next `munmap`, and the arguments are the caller's.
    unsafe {
        match transmute::<*mut c_void, Option<Munmap>>(NEXT_MUNMAP.load(Relaxed)) {
            Some(next) => next(address, length),
            None => sys::syscall(number::MUNMAP, address, length) as c_int,
        }
    }
}

/// Reports a call that has just returned, and leaves errno as the call left it.
#[inline(never)]
fn report_call(kind: u32, node: [u8; 64], start: u64, failed: bool, fill: impl Fn(&mut Record)) {
    let errno = sys::errno();
    let mut record = Record { node, start, duration: sys::now() - start, ..Record::new(kind) };
    record.errno = if failed { errno } else { 0 };
    fill(&mut record);
    report::send(&mut record);
    sys::set_errno(errno);
}
