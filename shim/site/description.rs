//! Writes a site's frames out for the tracer.

use core::cell::UnsafeCell;
use core::ffi::CStr;

use crate::elf::Library;
use crate::protocol::event::{self, Frame, Plain, frame};
use crate::sys;
use crate::watch::sent::mix;
use crate::watch::writer::Writer;

const PATH_MAX: usize = 4096;
const CAPACITY: usize = 16 << 10;

/// Room for one description. A thread's stack may be too small for it.
pub struct Scratch(UnsafeCell<Buffers>);

struct Buffers {
    frames: [u8; CAPACITY],
    path: [u8; PATH_MAX],
}

pub struct Description<'a> {
    buffers: &'a mut Buffers,
    length: usize,
}

impl Scratch {
    /// # Safety
    /// No other description of it may be alive. A hook that is entered inside another makes none.
    pub unsafe fn describe(&self) -> Description<'_> {
        // SAFETY: it belongs to one thread, and the caller vouches for the rest.
        Description { buffers: unsafe { &mut *self.0.get() }, length: 0 }
    }
}

impl Description<'_> {
    /// Adds a frame, unless there is no room for it.
    pub fn add(
        &mut self,
        kind: u32,
        number: u64,
        file: impl Iterator<Item = u8>,
        function: impl Iterator<Item = u8>,
    ) {
        append(&mut self.buffers.frames, &mut self.length, kind, number, file, function);
    }

    /// Adds the native frame that goes on at `resume`.
    pub fn add_native(&mut self, resume: usize) {
        let Some(library) = Library::at(resume.wrapping_sub(1)) else { return };
        let Buffers { frames, path } = self.buffers;
        let name = Some(library.path()).filter(|name| !name.is_empty());
        // SAFETY: the name is a C string, and `path` has the room that realpath needs.
        let resolved = unsafe {
            let found =
                sys::realpath(name.unwrap_or(c"/proc/self/exe").as_ptr(), path.as_mut_ptr());
            found.as_ref().map(|found| CStr::from_ptr(found))
        };
        let file = resolved.unwrap_or(library.path()).to_bytes().iter().copied();
        let offset = (resume - library.base()) as u64;
        append(frames, &mut self.length, frame::NATIVE, offset, file, core::iter::empty());
    }

    /// A hash of the frames so far, which is never 0.
    pub fn id(&self) -> u64 {
        let words = self.bytes().chunks(8).map(|word| u64::from_ne_bytes(sys::padded(word)));
        words.fold(0, mix).max(1)
    }

    pub fn send(&self, writer: &Writer, id: u64) -> bool {
        writer.send(event::SITE, [&id.to_ne_bytes(), self.bytes()])
    }

    fn bytes(&self) -> &[u8] {
        &self.buffers.frames[..self.length]
    }
}

fn append(
    frames: &mut [u8],
    length: &mut usize,
    kind: u32,
    number: u64,
    file: impl Iterator<Item = u8>,
    function: impl Iterator<Item = u8>,
) {
    let Some((head, texts)) = frames[*length..].split_at_mut_checked(size_of::<Frame>()) else {
        return;
    };
    let file_length = fill(texts, file);
    let function_length = fill(&mut texts[file_length..], function);
    if file_length + function_length < texts.len() {
        *length += size_of::<Frame>() + file_length + function_length;
        let (file_length, function_length) = (file_length as u16, function_length as u16);
        head.copy_from_slice(Frame { number, kind, file_length, function_length }.bytes());
    }
}

/// How many bytes of `text` fitted.
pub fn fill(buffer: &mut [u8], text: impl Iterator<Item = u8>) -> usize {
    buffer.iter_mut().zip(text).map(|(slot, byte)| *slot = byte).count()
}
