//! `doorbell`'s side of a [pause](crate::trace::shim::protocol::pause).

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::trace::calls::event::Origin;
use crate::trace::follow::rings::has_gone;
use crate::trace::shim::protocol::pause::{MAILBOX_WORDS, MOST_SLEEPS, SLEEP, SPINS, mail};
use crate::trace::shim::protocol::rings::Ring;
use crate::trace::watch::Target;

/// A thread of the program that waits for requests. It goes on when this is dropped.
pub struct Paused<'a> {
    /// `None` if it has died.
    ring: Option<&'a Ring>,
    pub origin: Origin,
    has_failed: Cell<bool>,
}

impl<'a> Paused<'a> {
    pub fn new(ring: Option<&'a Ring>, origin: Origin) -> Self {
        Self { ring, origin, has_failed: Cell::new(false) }
    }

    /// Its ring, if it has met the request.
    fn ask(&self, request: u32, address: u64, count: usize) -> Option<&Ring> {
        let ring = self.ring.filter(|_| !self.has_failed.get())?;
        let mailbox = &ring.mailbox;
        mailbox.address.store(address, Relaxed);
        mailbox.count.store(count as u64, Relaxed);
        tell(&mailbox.state, request);
        for _ in 0..MOST_SLEEPS {
            wait_while(&mailbox.state, request);
            if mailbox.state.load(Acquire) != request {
                return (mailbox.is_met.load(Relaxed) == 1).then_some(ring);
            }
            if has_gone(ring) || self.is_zombie() {
                break;
            }
        }
        self.has_failed.set(true);
        None
    }

    /// A process that has died takes signals until it is waited for, but has no program any more.
    fn is_zombie(&self) -> bool {
        let exe = self.folder().join("exe").read_link();
        exe.is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
    }
}

impl Target for Paused<'_> {
    /// The thread's own, since the process's first thread may have ended.
    fn folder(&self) -> PathBuf {
        format!("/proc/{}", self.origin.thread).into()
    }

    fn words(&self, address: u64, count: usize) -> Option<Vec<u32>> {
        let mut words = Vec::new();
        while words.len() < count {
            let part = MAILBOX_WORDS.min(count - words.len());
            let ring = self.ask(mail::READ, address.checked_add(4 * words.len() as u64)?, part)?;
            // SAFETY: the thread has answered, and keeps off the words until it is asked again.
            words.extend(unsafe { &(&*ring.mailbox.words.get())[..part] });
        }
        Some(words)
    }

    unsafe fn guard(&self, page: u64) -> bool {
        self.ask(mail::GUARD, page, 0).is_some()
    }
}

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        self.ring.iter().for_each(|ring| tell(&ring.mailbox.state, mail::RUNNING));
    }
}

fn tell(word: &AtomicU32, value: u32) {
    word.store(value, Release);
    // SAFETY: the kernel uses only the word's address.
    unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAKE, 1) };
}

/// Returns once `word` is not `value`, or after a short sleep.
pub fn wait_while(word: &AtomicU32, value: u32) {
    for _ in 0..SPINS {
        if word.load(Acquire) != value {
            return;
        }
        std::hint::spin_loop();
    }
    let timeout = libc::timespec { tv_sec: 0, tv_nsec: SLEEP.into() };
    // SAFETY: the kernel reads the word and one timespec.
    unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAIT, value, &timeout) };
}
