//! Timing one copy on each of several GPUs, while all of them copy.
//!
//! A common start is not enough: the slowest GPU would end with the link to itself. So each GPU's
//! thread copies untimed until all are under way, times its copy, and goes on until all have.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use super::copies::Copies;
use super::on_gpu;
use crate::lab::failure::{Failure, Outcome};
use doorbell_run::figures::devices::Direction;

/// The seconds of each GPU's copy, whose bytes have been checked.
pub fn time(each: &mut [Copies], way: &Direction) -> Outcome<Vec<f64>> {
    let round = Round::of(each.len());
    let seconds = thread::scope(|threads| {
        let start = |copies| {
            let (copies, round): (&mut Copies, _) = (copies, &round);
            let member = round.member();
            thread::Builder::new().spawn_scoped(threads, move || {
                take_part(copies, way, member).map_err(|failure| on_gpu(copies.ordinal, failure))
            })
        };
        let started: Result<Vec<_>, _> = each.iter_mut().map(start).collect();
        let started = started.map_err(|error| Failure::Io("start a thread for a GPU", error))?;
        let ended = started.into_iter().map(|thread| thread.join());
        ended
            .map(|ended| ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect::<Outcome<Vec<_>>>()
    })?;
    for copies in each {
        copies.check(way).map_err(|failure| on_gpu(copies.ordinal, failure))?;
    }
    Ok(seconds)
}

fn take_part(copies: &mut Copies, way: &Direction, member: Member<'_>) -> Outcome<f64> {
    copies.move_thread_near();
    let gpu = copies.gpu().clone();
    let _current = gpu.make_current()?;
    Ok(member.time(copies, |copies| copies.untimed(way), |copies| copies.timed(way))?)
}

/// How far the threads of one sample have come.
struct Round {
    members: usize,
    under_way: AtomicUsize,
    timed: AtomicUsize,
    /// A member has left. Either all have their times, or it failed and none may wait for it.
    is_over: AtomicBool,
}

/// One thread's part in a round, which ends when this is dropped.
struct Member<'a>(&'a Round);

impl Round {
    fn of(members: usize) -> Self {
        Self { members, under_way: 0.into(), timed: 0.into(), is_over: false.into() }
    }

    fn member(&self) -> Member<'_> {
        Member(self)
    }
}

impl Member<'_> {
    /// Calls `timed` once, with every other member copying from before its start until after its end.
    fn time<C, T, E>(
        self,
        copies: &mut C,
        untimed: impl Fn(&mut C) -> Result<(), E>,
        timed: impl FnOnce(&mut C) -> Result<T, E>,
    ) -> Result<T, E> {
        let Round { members, under_way, timed: have_timed, is_over } = self.0;
        let copy_until_all = |copies: &mut C, arrived: &AtomicUsize| {
            arrived.fetch_add(1, Ordering::SeqCst);
            while arrived.load(Ordering::SeqCst) < *members && !is_over.load(Ordering::SeqCst) {
                untimed(copies)?;
                // It returns at once, unless another member is waiting for this CPU.
                thread::yield_now();
            }
            Ok(())
        };
        untimed(copies)?;
        copy_until_all(copies, under_way)?;
        let value = timed(copies)?;
        copy_until_all(copies, have_timed).map(|()| value)
    }
}

impl Drop for Member<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Ordering::SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    /// Each member's first copy's end, its timed copy's start and end, and when it stopped. The
    /// members start and copy at different paces, and `failing` fails at once.
    fn round(failing: Option<u64>) -> Vec<Result<[Instant; 4], ()>> {
        let round = Round::of(3);
        let play = |index: u64| {
            let pause = |ms| thread::sleep(Duration::from_millis(ms));
            pause(10 * index);
            let untimed = |ends: &mut Vec<Instant>| {
                pause(1);
                ends.push(Instant::now());
                if failing == Some(index) { Err(()) } else { Ok(()) }
            };
            let timed = |_: &mut _| {
                let start = Instant::now();
                pause(30 - 10 * index);
                Ok((start, Instant::now()))
            };
            let mut ends = Vec::new();
            let (start, end) = round.member().time(&mut ends, untimed, timed)?;
            Ok([ends[0], start, end, Instant::now()])
        };
        thread::scope(|threads| {
            let started = [0, 1, 2].map(|index| threads.spawn(move || play(index)));
            started.map(|thread| thread.join().unwrap()).into()
        })
    }

    #[test]
    fn every_timed_copy_lies_within_every_members_copying() {
        let times = Vec::from_iter(round(None).into_iter().map(Result::unwrap));
        for [_, start, end, _] in &times {
            assert!(times.iter().all(|[first, _, _, stop]| first <= start && end <= stop));
        }
    }

    #[test]
    fn nobody_waits_for_a_member_that_failed() {
        assert_eq!(Vec::from_iter(round(Some(1)).iter().map(Result::is_ok)), [true, false, true]);
    }
}
