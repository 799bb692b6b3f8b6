//! Which cores the workers may use, and how many of the machine's are free at this moment.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::os::{self, CpuMask, Thread};

/// Some of the first 1024 CPUs.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct CpuSet(pub(super) CpuMask);

impl CpuSet {
    pub fn of(cpus: impl IntoIterator<Item = usize>) -> Self {
        let mut set = Self::default();
        for cpu in cpus {
            if let Some(word) = set.0.get_mut(cpu / 64) {
                *word |= 1 << (cpu % 64);
            }
        }
        set
    }

    /// Those that the calling thread may run on, or none if that cannot be told.
    pub fn allowed() -> Self {
        let mut set = Self::default();
        // SAFETY: the mask has that size.
        unsafe { os::pthread_getaffinity_np(os::pthread_self(), size_of::<CpuMask>(), &mut set.0) };
        set
    }

    /// Keeps a thread on these. An empty set changes nothing, and a failure costs only speed.
    ///
    /// # Safety
    /// The thread must not have been joined.
    pub(super) unsafe fn confine(&self, thread: Thread) {
        // SAFETY: passed on to the caller, and the mask has that size.
        unsafe { os::pthread_setaffinity_np(thread, size_of::<CpuMask>(), &self.0) };
    }
}

/// How many cores have nothing to run, if `ours` of the runnable threads are left out. `None` where
/// the kernel does not say.
pub(super) fn free(ours: usize) -> Option<usize> {
    static ONLINE: AtomicUsize = AtomicUsize::new(0);
    if ONLINE.load(Relaxed) == 0 {
        ONLINE.store(os::online_cpus(), Relaxed);
    }
    let runnable = runnable(os::read_file(c"/proc/loadavg", &mut [0; 96])?)?;
    Some((ONLINE.load(Relaxed) + ours).saturating_sub(runnable))
}

/// The fourth field of /proc/loadavg starts with the threads that are runnable now. The reader is
/// one, so a zero is a sandbox's invention.
fn runnable(loadavg: &[u8]) -> Option<usize> {
    let field = loadavg.split(|&byte| byte == b' ').nth(3)?;
    let digits = field.iter().take_while(|byte| byte.is_ascii_digit()).take(9);
    Some(digits.fold(0, |count, digit| 10 * count + usize::from(digit - b'0')))
        .filter(|&count| count > 0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_runnable_count_is_read_and_a_made_up_one_is_not() {
        let read = |text: &str| super::runnable(text.as_bytes());
        assert_eq!(read("0.52 10.58 0.59 117/1389 20461\n"), Some(117));
        assert_eq!(["0.00 0.00 0.00 0/0 0\n", "", "1 2 3 x"].map(read), [None; 3]);
    }
}
