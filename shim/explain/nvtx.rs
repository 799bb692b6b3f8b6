//! Knows whether the NVTX range that was asked for is open, on any thread of the process.
//!
//! NVTX loads the library that NVTX_INJECTION64_PATH names, and lets it fill in tables of functions.
//! The numbers and layouts are those of nvtxTypes.h and nvToolsExt.h.

use core::cell::Cell;
use core::ffi::c_int;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use crate::protocol::pause::Picks;
use crate::watch::session;
use crate::watch::thread::Thread;

/// What stands for a registered string. Only whether it is the range's name matters.
const THE_NAME: usize = 1;
const ANOTHER_NAME: usize = 2;

static OPEN: AtomicU64 = AtomicU64::new(0);
static LAST_ID: AtomicU64 = AtomicU64::new(0);

/// The ranges that a thread has pushed. It starts as zeros.
pub struct Stack {
    depth: Cell<c_int>,
    /// The depth inside the outermost that has the name, or 0.
    named: Cell<c_int>,
}

/// `nvtxEventAttributes_t`.
#[repr(C)]
struct Attributes {
    _before: [u64; 4],
    message_type: u32,
    message: usize,
}

/// `NvtxExportTableCallbacks`.
#[repr(C)]
struct Callbacks {
    _size: usize,
    table_of: extern "C" fn(module: u32, table: &mut *const *mut usize, size: &mut u32) -> c_int,
}

pub fn is_in_range(picks: &Picks) -> bool {
    picks.range[0].load(Relaxed) == 0 || OPEN.load(Relaxed) > 0
}

#[unsafe(export_name = "InitializeInjectionNvtx2")]
extern "C" fn initialise(export_table: extern "C" fn(u32) -> Option<&'static Callbacks>) -> c_int {
    const CALLBACKS: u32 = 1;
    const CORE: u32 = 1;
    const CORE_WITH_DOMAINS: u32 = 5;
    macro_rules! functions {
        ($($index:literal => $function:expr),+) => { &[$(($index, $function as *const () as usize)),+] };
    }
    let Some(callbacks) = export_table(CALLBACKS) else { return 0 };
    let fill = |module, functions: &[(u32, usize)]| {
        let (mut table, mut size) = (core::ptr::null(), 0);
        if (callbacks.table_of)(module, &mut table, &mut size) != 0 {
            for &(index, function) in functions.iter().filter(|(index, _)| *index < size) {
                // SAFETY: the table has `size` pointers, each to a slot for a function of that kind.
                unsafe { table.add(index as usize).read().write(function) };
            }
        }
    };
    fill(
        CORE,
        functions!(4 => start_described, 5 => start_text::<u8>, 6 => start_text::<u32>, 7 => end,
            8 => push_described, 9 => push_text::<u8>, 10 => push_text::<u32>, 11 => pop),
    );
    fill(
        CORE_WITH_DOMAINS,
        functions!(2 => start_in_domain, 3 => end_in_domain, 4 => push_in_domain, 5 => pop,
            10 => register::<u8>, 11 => register::<u32>, 12 => create_domain, 13 => create_domain),
    );
    1
}

/// A character of NVTX's narrow or wide strings.
trait Character: Copy + Into<u32> {
    fn utf8(self, buffer: &mut [u8; 4]) -> &[u8];
}

impl Character for u8 {
    fn utf8(self, buffer: &mut [u8; 4]) -> &[u8] {
        buffer[0] = self;
        &buffer[..1]
    }
}

impl Character for u32 {
    fn utf8(self, buffer: &mut [u8; 4]) -> &[u8] {
        char::from_u32(self).unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(buffer).as_bytes()
    }
}

fn is_the_name<C: Character>(text: *const C) -> bool {
    let Some(shared) = session::shared().filter(|_| !text.is_null()) else { return false };
    let mut name = shared.picks.range.iter().map(|byte| byte.load(Relaxed));
    // SAFETY: the program passed a string, and nothing past its 0 is read.
    let characters = (0..).map(|index| unsafe { text.add(index).read() });
    let mut characters = characters.take_while(|&character| character.into() != 0);
    characters.all(|it| it.utf8(&mut [0; 4]).iter().all(|&byte| name.next() == Some(byte)))
        && name.next() == Some(0)
}

fn has_the_name(attributes: Option<&Attributes>) -> bool {
    attributes.is_some_and(|it| match it.message_type {
        1 => is_the_name(it.message as *const u8),
        2 => is_the_name(it.message as *const u32),
        3 => it.message == THE_NAME,
        _ => false,
    })
}

fn open() {
    OPEN.fetch_add(1, Relaxed);
    session::shared().map(|shared| shared.picks.ranges_begun.fetch_add(1, Relaxed));
}

fn close() {
    _ = OPEN.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
}

fn stack<'a>() -> Option<&'a Stack> {
    Some(&session::shared().and_then(|_| Thread::current())?.explained.ranges)
}

fn push(is_named: bool) -> c_int {
    let Some(stack) = stack() else { return -1 };
    let level = stack.depth.replace(stack.depth.get().saturating_add(1));
    if is_named && stack.named.get() == 0 {
        stack.named.set(stack.depth.get());
        open();
    }
    level
}

extern "C" fn pop() -> c_int {
    let Some(stack) = stack().filter(|stack| stack.depth.get() > 0) else { return -1 };
    if stack.named.get() == stack.depth.get() {
        stack.named.set(0);
        close();
    }
    stack.depth.set(stack.depth.get() - 1);
    stack.depth.get()
}

/// The id is odd if the range has the name.
fn start(is_named: bool) -> u64 {
    if is_named {
        open();
    }
    (LAST_ID.fetch_add(1, Relaxed) + 1) << 1 | u64::from(is_named)
}

extern "C" fn end(id: u64) {
    if id & 1 == 1 {
        close();
    }
}

extern "C" fn push_text<C: Character>(text: *const C) -> c_int {
    push(is_the_name(text))
}

extern "C" fn push_described(attributes: Option<&Attributes>) -> c_int {
    push(has_the_name(attributes))
}

extern "C" fn push_in_domain(_domain: usize, attributes: Option<&Attributes>) -> c_int {
    push_described(attributes)
}

extern "C" fn start_text<C: Character>(text: *const C) -> u64 {
    start(is_the_name(text))
}

extern "C" fn start_described(attributes: Option<&Attributes>) -> u64 {
    start(has_the_name(attributes))
}

extern "C" fn start_in_domain(_domain: usize, attributes: Option<&Attributes>) -> u64 {
    start_described(attributes)
}

extern "C" fn end_in_domain(_domain: usize, id: u64) {
    end(id);
}

extern "C" fn register<C: Character>(_domain: usize, text: *const C) -> usize {
    if is_the_name(text) { THE_NAME } else { ANOTHER_NAME }
}

/// Domains are not told apart, but a program takes a null one for "no tool is listening".
extern "C" fn create_domain() -> usize {
    1
}
