//! The program's side of a [pause](crate::protocol::pause).

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::turn;
use crate::protocol::event::{self, Plain};
use crate::protocol::pause::{MAILBOX_WORDS, MOST_SLEEPS, Mailbox, SLEEP, SPINS, mail};
use crate::protocol::rings::{Shared, phase};
use crate::sys::{self, SMALLEST_PAGE};
use crate::watch::session;
use crate::watch::thread::Thread;

/// Sends an event, and does as `doorbell` asks until it lets the thread go on.
pub fn pause(thread: &Thread, reason: u64, body: &[u8]) {
    // A handler could jump out of the pause, or begin another.
    sys::without_signals(|| {
        let shared = session::shared().filter(|_| session::is_wanted())?;
        let mailbox = &thread.writer.ring_for_one_event()?.mailbox;
        mailbox.state.store(mail::PAUSED, Release);
        thread.writer.send(event::PAUSE, [reason.bytes(), body]).then_some(())?;
        shared.picks.pauses.fetch_add(1, Release);
        sys::wake(&shared.picks.pauses);
        loop {
            let request = next_request(shared, mailbox)?;
            let address = mailbox.address.load(Relaxed) as usize;
            let is_met = match request {
                mail::READ => read(mailbox, address),
                // SAFETY: `doorbell` has found it among this process's mappings of the doorbell.
                mail::GUARD => unsafe { turn::guard(thread.explained.turn.get(), address) },
                _ => return Some(()),
            };
            mailbox.is_met.store(is_met.into(), Relaxed);
            mailbox.state.compare_exchange(request, mail::PAUSED, AcqRel, Acquire).ok()?;
            sys::wake(&mailbox.state);
        }
    });
}

/// `None` once `doorbell` has seen enough, or has gone.
fn next_request(shared: &Shared, mailbox: &Mailbox) -> Option<u32> {
    for round in 0..SPINS + MOST_SLEEPS {
        match mailbox.state.load(Acquire) {
            mail::PAUSED if !session::is_wanted() => return None,
            mail::PAUSED if round < SPINS => core::hint::spin_loop(),
            mail::PAUSED => sys::sleep_while(&mailbox.state, mail::PAUSED, SLEEP),
            request => return Some(request),
        }
    }
    shared.phase.store(phase::OVER, Relaxed);
    None
}

/// Each word is one aligned load, as a device's memory needs.
fn read(mailbox: &Mailbox, start: usize) -> bool {
    let count = (mailbox.count.load(Relaxed) as usize).min(MAILBOX_WORDS);
    let Some(end) = start.checked_add(4 * count).filter(|_| start.is_multiple_of(4)) else {
        return false;
    };
    if !(start / SMALLEST_PAGE..end.div_ceil(SMALLEST_PAGE))
        .all(|page| sys::is_readable((page * SMALLEST_PAGE).max(start)))
    {
        return false;
    }
    let (from, to) = (start as *const u32, mailbox.words.get().cast::<u32>());
    // SAFETY: the kernel has just read each of these pages, and the mailbox is this side's until it
    // has answered.
    (0..count).for_each(|index| unsafe { to.add(index).write(from.add(index).read_volatile()) });
    true
}
