//! Named ranges for Nsight Systems.
//!
//! NVTX has no library of its own. A profiler names one in `NVTX_INJECTION64_PATH`, and that fills
//! in the program's tables of functions. The numbers and layouts are those of NVIDIA's nvtxTypes.h.

use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStringExt;
use std::ptr;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicPtr, Ordering};

const CALLBACKS_TABLE: u32 = 1;
const VERSION_TABLE: u32 = 3;
const CORE_MODULE: usize = 1;
/// Modules are numbered from 1, and none has more than this many functions.
const MODULES: usize = 7;
const FUNCTIONS: usize = 16;
const RANGE_PUSH_A: usize = 9;
const RANGE_POP: usize = 11;

type Slot = AtomicPtr<c_void>;
type Push = unsafe extern "C" fn(*const c_char) -> c_int;
type Pop = unsafe extern "C" fn() -> c_int;
type Initialise = unsafe extern "C" fn(extern "C" fn(u32) -> *const c_void) -> c_int;

static SLOTS: [[Slot; FUNCTIONS]; MODULES] =
    [const { [const { Slot::new(ptr::null_mut()) }; FUNCTIONS] }; MODULES];

#[repr(C)]
struct Callbacks {
    size: usize,
    function_table: unsafe extern "C" fn(c_uint, *mut *const Option<&Slot>, *mut c_uint) -> c_int,
}

#[repr(C)]
struct Version {
    size: usize,
    version: u32,
    reserved: u32,
    note_profilers_version: extern "C" fn(u32),
}

extern "C" fn export_table(id: u32) -> *const c_void {
    static CALLBACKS: Callbacks = Callbacks { size: size_of::<Callbacks>(), function_table };
    static VERSION: Version = Version {
        size: size_of::<Version>(),
        version: 3,
        reserved: 0,
        note_profilers_version: ignore,
    };
    extern "C" fn ignore(_: u32) {}
    match id {
        CALLBACKS_TABLE => ptr::from_ref(&CALLBACKS).cast(),
        VERSION_TABLE => ptr::from_ref(&VERSION).cast(),
        _ => ptr::null(),
    }
}

/// Gives the profiler a list of pointers to a module's slots, which ends in a null.
unsafe extern "C" fn function_table(
    module: c_uint,
    table: *mut *const Option<&Slot>,
    size: *mut c_uint,
) -> c_int {
    static TABLES: LazyLock<[Vec<Option<&Slot>>; MODULES]> = LazyLock::new(|| {
        SLOTS.each_ref().map(|slots| slots.iter().map(Some).chain([None]).collect())
    });
    let Some(found) = TABLES.get(module as usize).filter(|_| module > 0) else { return 0 };
    // SAFETY: each is null, or points to a variable of the profiler's.
    unsafe {
        table.as_mut().into_iter().for_each(|table| *table = found.as_ptr());
        size.as_mut().into_iter().for_each(|size| *size = FUNCTIONS as c_uint);
    }
    1
}

fn attach() -> Option<(Push, Pop)> {
    let path = std::env::var_os("NVTX_INJECTION64_PATH").filter(|path| !path.is_empty())?;
    let path = CString::new(path.into_vec()).ok()?;
    // SAFETY: the variable names a profiler's library, whose entry point and whose functions in
    // these two slots have these types. It is never unloaded.
    unsafe {
        let library = ptr::NonNull::new(libc::dlopen(path.as_ptr(), libc::RTLD_LAZY))?;
        let entry = libc::dlsym(library.as_ptr(), c"InitializeInjectionNvtx2".as_ptr());
        if std::mem::transmute::<*mut c_void, Option<Initialise>>(entry)?(export_table) == 0 {
            return None;
        }
        let slot = |index: usize| SLOTS[CORE_MODULE][index].load(Ordering::Relaxed);
        let push = std::mem::transmute::<*mut c_void, Option<Push>>(slot(RANGE_PUSH_A));
        push.zip(std::mem::transmute::<*mut c_void, Option<Pop>>(slot(RANGE_POP)))
    }
}

/// Ends its range when it is dropped.
pub struct Range(Pop);

/// Opens a range on this thread, if a profiler is listening.
pub fn range(name: &str) -> Option<Range> {
    static PROFILER: LazyLock<Option<(Push, Pop)>> = LazyLock::new(attach);
    let (push, pop) = (*PROFILER)?;
    let name = CString::new(name).ok()?;
    // SAFETY: the name ends in a NUL, and the profiler copies it.
    unsafe { push(name.as_ptr()) };
    Some(Range(pop))
}

impl Drop for Range {
    fn drop(&mut self) {
        // SAFETY: it takes no argument.
        unsafe { self.0() };
    }
}
