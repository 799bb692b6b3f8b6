//! Chooses the Python frame that a call is put down to: the innermost in the user's own code.

use super::description::{Description, Scratch, fill};
use super::interpreter::{self, Frame, Text};
use super::memo::Memo;
use super::native::Stack;
use crate::hooks::Invocation;
use crate::protocol::event::frame;
use crate::watch::sent;
use crate::watch::writer::Writer;

const MOST_FRAMES: usize = 512;
const FILES: usize = 1024;
const SITES: usize = 2048;

/// Packages whose lines tell a user nothing, by the start of their folder's name.
const FRAMEWORKS: [&[u8]; 10] = [
    b"torch/",
    b"cupy",
    b"jax",
    b"numba",
    b"numpy/",
    b"cuda/",
    b"pycuda/",
    b"triton/",
    b"tensorflow/",
    b"doorbell/",
];

/// Whose code a file is.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
enum Owner {
    /// Also the standard library, and generated code.
    Framework = 0,
    /// Any other installed package.
    Package,
    User,
}

pub struct Cache {
    /// By a hash of the name's address and content.
    owners: Memo<Owner, FILES>,
    /// By a hash of the chosen frames' code and offsets.
    sites: Memo<u64, SITES>,
}

struct Chosen {
    site: Frame,
    via: Option<Frame>,
    innermost: Frame,
}

impl Cache {
    /// `None` if this thread is running no Python.
    #[inline(always)]
    pub fn find(&self, writer: &Writer, scratch: &Scratch, invocation: &Invocation) -> Option<u64> {
        let chosen = self.choose()?;
        let key = chosen.site.identify(chosen.via.map_or(0, |via| via.identify(0)));
        Some(self.sites.get_or(key, || describe(writer, scratch, invocation, &chosen)))
    }

    #[inline(always)]
    fn choose(&self) -> Option<Chosen> {
        let (mut innermost, mut package) = (None, None);
        for frame in interpreter::frames().take(MOST_FRAMES) {
            let innermost = *innermost.get_or_insert(frame);
            match self.owner(frame.file()) {
                Owner::User => return Some(Chosen { site: frame, via: package, innermost }),
                Owner::Package => _ = package.get_or_insert(frame),
                Owner::Framework => {}
            }
        }
        Some(Chosen { site: package.or(innermost)?, via: None, innermost: innermost? })
    }

    #[inline(always)]
    fn owner(&self, file: Text) -> Owner {
        self.owners.get_or(file.key(), || Owner::of_text(file))
    }
}

#[cold]
#[inline(never)]
fn describe(writer: &Writer, scratch: &Scratch, invocation: &Invocation, chosen: &Chosen) -> u64 {
    // SAFETY: no other description is alive.
    let mut description = unsafe { scratch.describe() };
    let add = |description: &mut Description, kind, it: Frame| {
        description.add(kind, it.line(), it.file().utf8(), it.function().utf8());
    };
    add(&mut description, frame::PYTHON, chosen.site);
    chosen.via.into_iter().for_each(|via| add(&mut description, frame::PYTHON_VIA, via));
    let site = description.id();
    sent::once(site, || {
        // These tell which framework the line uses.
        add(&mut description, frame::PYTHON_INNERMOST, chosen.innermost);
        Stack::of(invocation).addresses().for_each(|resume| description.add_native(resume));
        description.send(writer, site)
    });
    site
}

impl Owner {
    #[cold]
    #[inline(never)]
    fn of_text(file: Text) -> Self {
        let mut path = [0; 512];
        let length = fill(&mut path, file.utf8());
        Self::of(&path[..length])
    }

    fn of(path: &[u8]) -> Self {
        let after = |part: &[u8]| {
            let at = path.windows(part.len()).rposition(|window| window == part)?;
            Some(&path[at + part.len()..])
        };
        if let Some(package) = after(b"/site-packages/").or_else(|| after(b"/dist-packages/")) {
            let is_framework = FRAMEWORKS.iter().any(|name| package.starts_with(name));
            return if is_framework { Self::Framework } else { Self::Package };
        }
        let is_standard = after(b"/lib/python3.").or_else(|| after(b"/lib64/python3.")).is_some();
        let is_typed = [&b"<string>"[..], b"<stdin", b"<ipython", b"<python-input"];
        let is_generated = path.starts_with(b"<")
            && !is_typed.iter().any(|it| path.starts_with(it))
            || path == b"__init__"
            || after(b"/torchinductor_").is_some();
        // What pip writes to start an installed program.
        let is_launcher =
            after(b"/bin/").is_some_and(|name| !name.iter().any(|c| b"/.".contains(c)));
        if is_standard || is_generated || is_launcher { Self::Framework } else { Self::User }
    }
}
