//! Reads this thread's frames in CPython 3.10 to 3.14, without the GIL.
//!
//! That is safe because only this thread changes them, and it is here. They keep their code objects
//! alive, and those never change. The functions that are called only read.

use core::ffi::{CStr, c_char, c_int};
use core::mem::transmute_copy;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::loader;
use crate::sys::RTLD_DEFAULT;

/// Byte offsets in CPython's structures, which are fixed within a minor version.
struct Layout {
    version: &'static [u8],
    /// The pointers that lead from a thread's state to its innermost frame.
    to_frame: &'static [usize],
    previous: usize,
    code: usize,
    instruction: usize,
    /// Where a code object's instructions start. With none, `instruction` is an index.
    instructions: Option<usize>,
    /// A code object's file, which its function's name follows.
    file: usize,
}

#[rustfmt::skip]
static LAYOUTS: [Layout; 5] = [
    Layout { version: b"3.10.", to_frame: &[24], previous: 24, code: 32, instruction: 96, instructions: None, file: 104 },
    Layout { version: b"3.11.", to_frame: &[56, 8], previous: 48, code: 32, instruction: 56, instructions: Some(184), file: 112 },
    Layout { version: b"3.12.", to_frame: &[56, 0], previous: 8, code: 0, instruction: 56, instructions: Some(192), file: 112 },
    Layout { version: b"3.13.", to_frame: &[72], previous: 8, code: 0, instruction: 56, instructions: Some(200), file: 112 },
    Layout { version: b"3.14.", to_frame: &[72], previous: 8, code: 0, instruction: 56, instructions: Some(208), file: 112 },
];
const OBJECT_TYPE: usize = 8;
/// 3.14 tags a frame's reference to its code.
const TAG_BITS: usize = 3;

#[derive(Clone, Copy)]
enum Export {
    ThisThread,
    IsFinalizing,
    CodeType,
    Line,
    Length,
    Character,
}

const EXPORTS: [&[&CStr]; 6] = [
    &[c"PyGILState_GetThisThreadState"],
    &[c"Py_IsFinalizing", c"_Py_IsFinalizing"],
    &[c"PyCode_Type"],
    &[c"PyCode_Addr2Line"],
    &[c"PyUnicode_GetLength"],
    &[c"PyUnicode_ReadChar"],
];

static ADDRESSES: [AtomicUsize; 6] = [const { AtomicUsize::new(0) }; 6];
/// 0 until it is looked for, and then one more than its place in `LAYOUTS`, or past their end.
static LAYOUT: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy)]
pub struct Frame {
    layout: &'static Layout,
    address: usize,
    pub code: usize,
}

/// A `str`.
#[derive(Clone, Copy)]
pub struct Text(pub usize);

/// This thread's frames, from the innermost. There are none in a program that is not a known Python.
#[inline(always)]
pub fn frames() -> impl Iterator<Item = Frame> {
    let (layout, mut next) = innermost().unwrap_or((&LAYOUTS[0], 0));
    let all = core::iter::from_fn(move || {
        let address = Some(next).filter(|&address| address != 0)?;
        next = word(address + layout.previous);
        Some(Frame { layout, address, code: word(address + layout.code) & !TAG_BITS })
    });
    // Where C calls Python, there is a frame with no code.
    all.filter(|frame| {
        frame.code != 0 && word(frame.code + OBJECT_TYPE) == export::<usize>(Export::CodeType)
    })
}

#[inline(always)]
fn innermost() -> Option<(&'static Layout, usize)> {
    if LAYOUT.load(Acquire) == 0 {
        LAYOUT.store(1 + find_interpreter().unwrap_or(LAYOUTS.len()), Release);
    }
    let layout = LAYOUTS.get(LAYOUT.load(Acquire) - 1)?;
    // An interpreter that is shutting down frees the frames of its daemon threads.
    if export::<extern "C" fn() -> c_int>(Export::IsFinalizing)() != 0 {
        return None;
    }
    let state = export::<extern "C" fn() -> usize>(Export::ThisThread)();
    let follow = |pointer: usize, offset: &usize| (pointer != 0).then(|| word(pointer + offset));
    Some((layout, layout.to_frame.iter().try_fold(state, follow)?))
}

#[cold]
fn find_interpreter() -> Option<usize> {
    let find = |name: &CStr| loader::find_quietly(RTLD_DEFAULT, name.as_ptr());
    // SAFETY: this is its signature, and it gives a C string.
    let version = unsafe {
        let get: extern "C" fn() -> *const c_char = transmute_copy(&find(c"Py_GetVersion")?);
        CStr::from_ptr(get()).to_bytes()
    };
    // These builds have larger objects.
    let is_free_threaded = version.windows(14).any(|part| part == b"free-threading");
    let traces_references = version < b"3.13".as_slice() && find(c"_Py_ForgetReference").is_some();
    if is_free_threaded || traces_references {
        return None;
    }
    for (names, address) in EXPORTS.iter().zip(&ADDRESSES) {
        address.store(names.iter().find_map(|name| find(name))?, Relaxed);
    }
    LAYOUTS.iter().position(|layout| version.starts_with(layout.version))
}

impl Frame {
    /// How many bytes into its code it has come.
    pub fn offset(self) -> isize {
        let instruction = word(self.address + self.layout.instruction);
        match self.layout.instructions {
            Some(start) => instruction.wrapping_sub(self.code + start) as isize,
            None => 2 * instruction as c_int as isize,
        }
    }

    pub fn line(self) -> u64 {
        let line_at = export::<extern "C" fn(usize, c_int) -> c_int>(Export::Line);
        line_at(self.code, self.offset() as c_int).max(0) as u64
    }

    pub fn file(self) -> Text {
        Text(word(self.code + self.layout.file))
    }

    pub fn function(self) -> Text {
        Text(word(self.code + self.layout.file + 8))
    }
}

impl Text {
    pub fn length(self) -> isize {
        export::<extern "C" fn(usize) -> isize>(Export::Length)(self.0)
    }

    pub fn utf8(self) -> impl Iterator<Item = u8> {
        let character = export::<extern "C" fn(usize, isize) -> u32>(Export::Character);
        (0..self.length()).flat_map(move |index| {
            let found = char::from_u32(character(self.0, index));
            let mut bytes = [0; 4];
            let length = found.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut bytes).len();
            bytes.into_iter().take(length)
        })
    }
}

/// `T` is the export's function type, or `usize` for its address.
#[inline(always)]
fn export<T: Copy>(export: Export) -> T {
    // SAFETY: a frame is only reached once all are found, and each use gives CPython's signature.
    unsafe { transmute_copy(&ADDRESSES[export as usize].load(Relaxed)) }
}

#[inline(always)]
fn word(address: usize) -> usize {
    // SAFETY: each use is a field of this thread's state, of one of its frames, or of their code.
    unsafe { (address as *const usize).read() }
}
