//! Reads this thread's frames in CPython 3.10 to 3.14, without the GIL.
//!
//! That is safe because only this thread changes them, and it is here. They keep their code objects
//! alive, and those never change. The functions that are called only read.

use core::ffi::{CStr, c_char, c_int};
use core::mem::transmute_copy;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::elf::Library;
use crate::watch::sent::mix;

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
    stamp: Stamp,
    /// Where a compact `str`'s characters start: if they are ASCII, and if not.
    characters: [usize; 2],
}

/// What tells a code object from a freed one that had its address.
enum Stamp {
    /// `co_version`, a serial number.
    Version(usize),
    Content {
        first_line: usize,
        line_table: usize,
    },
}

#[rustfmt::skip]
static LAYOUTS: [Layout; 5] = [
    Layout { version: b"3.10.", to_frame: &[24], previous: 24, code: 32, instruction: 96, instructions: None, file: 104,
        stamp: Stamp::Content { first_line: 40, line_table: 120 }, characters: [48, 72] },
    Layout { version: b"3.11.", to_frame: &[56, 8], previous: 48, code: 32, instruction: 56, instructions: Some(184), file: 112,
        stamp: Stamp::Content { first_line: 72, line_table: 136 }, characters: [48, 72] },
    Layout { version: b"3.12.", to_frame: &[56, 0], previous: 8, code: 0, instruction: 56, instructions: Some(192), file: 112,
        stamp: Stamp::Version(92), characters: [40, 56] },
    Layout { version: b"3.13.", to_frame: &[72], previous: 8, code: 0, instruction: 56, instructions: Some(200), file: 112,
        stamp: Stamp::Version(92), characters: [40, 56] },
    Layout { version: b"3.14.", to_frame: &[72], previous: 8, code: 0, instruction: 56, instructions: Some(208), file: 112,
        stamp: Stamp::Version(92), characters: [40, 56] },
];
const OBJECT_TYPE: usize = 8;
/// Of a `str` or a `bytes`.
const LENGTH: usize = 16;
const BYTES_CONTENT: usize = 32;
const TEXT_STATE: usize = 32;
/// 3.14 tags a frame's reference to its code.
const TAG_BITS: usize = 3;

#[derive(Clone, Copy)]
enum Export {
    ThisThread,
    IsFinalizing,
    CodeType,
    Line,
    Character,
}

const EXPORTS: [&[&CStr]; 5] = [
    &[c"PyGILState_GetThisThreadState"],
    &[c"Py_IsFinalizing", c"_Py_IsFinalizing"],
    &[c"PyCode_Type"],
    &[c"PyCode_Addr2Line"],
    &[c"PyUnicode_ReadChar"],
];

static ADDRESSES: [AtomicUsize; 5] = [const { AtomicUsize::new(0) }; 5];
/// 0 until it is looked for, and then one more than its place in `LAYOUTS`, or past their end.
static LAYOUT: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy)]
pub struct Frame {
    layout: &'static Layout,
    address: usize,
    code: usize,
}

/// A `str`.
#[derive(Clone, Copy)]
pub struct Text {
    layout: &'static Layout,
    address: usize,
}

/// An address in the interpreter, if one was found.
pub fn address() -> Option<usize> {
    Some(export(Export::ThisThread)).filter(|&address| address != 0)
}

/// Makes the next call look for an interpreter again.
pub fn forget() {
    LAYOUT.store(0, Release);
    ADDRESSES[Export::ThisThread as usize].store(0, Relaxed);
}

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
    let python = Library::find(|it| it.export(b"Py_GetVersion").and(Some(*it)))?;
    // A program that embeds Python may have its own copy of a variable, which is the one in use.
    let program = Library::find(|first| Some(*first))?;
    let find = |name: &CStr| [program, python].iter().find_map(|it| it.export(name.to_bytes()));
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
    fn offset(self) -> isize {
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
        Text { layout: self.layout, address: word(self.code + self.layout.file) }
    }

    pub fn function(self) -> Text {
        Text { layout: self.layout, address: word(self.code + self.layout.file + 8) }
    }

    /// Adds its code, and its place there, to a hash. Addresses alone would not do: CPython reuses
    /// those of a freed code object together with those of its strings.
    #[inline(always)]
    pub fn identify(self, hash: u64) -> u64 {
        let hash = mix(hash, self.code as u64 ^ (self.offset() as u64) << 48);
        let integer = |offset| u64::from(word(self.code + offset) as u32);
        match self.layout.stamp {
            Stamp::Version(version) => mix(hash, integer(version)),
            Stamp::Content { first_line, line_table } => {
                let table = word(self.code + line_table);
                let lines = fingerprint(table + BYTES_CONTENT, word(table + LENGTH));
                let names = self.file().key() ^ self.function().key().rotate_left(32);
                mix(mix(hash ^ integer(first_line), lines), names)
            }
        }
    }
}

impl Text {
    fn length(self) -> isize {
        word(self.address + LENGTH) as isize
    }

    /// A hash of its address and its content.
    #[inline(always)]
    pub fn key(self) -> u64 {
        let state = word(self.address + TEXT_STATE);
        let (width, is_compact, is_ascii) = (state >> 2 & 7, state & 32 != 0, state & 64 != 0);
        let (start, length) =
            (self.layout.characters[usize::from(!is_ascii)], self.length() as usize);
        // Only an instance of a subclass keeps its characters elsewhere.
        let content = if is_compact {
            fingerprint(self.address + start, length * width)
        } else {
            length as u64
        };
        mix(self.address as u64, content)
    }

    pub fn utf8(self) -> impl Iterator<Item = u8> {
        let character = export::<extern "C" fn(usize, isize) -> u32>(Export::Character);
        (0..self.length()).flat_map(move |index| {
            let found = char::from_u32(character(self.address, index));
            let mut bytes = [0; 4];
            let length = found.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut bytes).len();
            bytes.into_iter().take(length)
        })
    }
}

/// Sums up the bytes that end an object: all of them if they are under 256, or else 32 words spread
/// over them. With fewer than eight, the last word starts in the object's header.
#[inline(always)]
fn fingerprint(start: usize, length: usize) -> u64 {
    let (last, step) = (start + length - 8, 8 * (1 + length / 256));
    let (mut sum, mut at) = (length as u64, start);
    while at < last {
        sum = sum.rotate_left(11).wrapping_add(word(at) as u64);
        at += step;
    }
    mix(sum, word(last) as u64)
}

/// `T` is the export's function type, or `usize` for its address.
#[inline(always)]
fn export<T: Copy>(export: Export) -> T {
    // SAFETY: a frame is only reached once all are found, and each use gives CPython's signature.
    unsafe { transmute_copy(&ADDRESSES[export as usize].load(Relaxed)) }
}

#[inline(always)]
fn word(address: usize) -> usize {
    // SAFETY: each use is a field of this thread's state, of one of its frames, or of their code,
    // or lies in that code's names or table of lines.
    unsafe { (address as *const usize).read_unaligned() }
}
