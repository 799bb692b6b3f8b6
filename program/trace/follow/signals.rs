//! Makes signals reach a program as they would with no `doorbell` in between.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::time::Duration;
use std::{io, mem};

use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, signal};
use nix::sys::time::TimeSpec;

/// Holds back the signals sent to this process, and sends them on.
pub struct Relay {
    held: SigSet,
    original_mask: SigSet,
}

impl Relay {
    /// Blocks signals here, and has `command` start with them as they were.
    pub fn new(command: &mut Command) -> io::Result<Self> {
        let mut held = SigSet::all();
        // Job control acts on the whole process group, and the shell must see us stop with it.
        [Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU]
            .into_iter()
            .for_each(|s| held.remove(s));
        let original_mask = held.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        // SAFETY: the default needs no handler. While SIGCHLD is ignored, exit statuses are lost.
        let on_child = unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        let restore = move || {
            // SIGKILL cannot be passed on, so the kernel is asked to.
            nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
            // SAFETY: this puts back the default or "ignore", whichever we inherited.
            unsafe { signal(Signal::SIGCHLD, on_child) }?;
            Ok(original_mask.thread_set_mask()?)
        };
        // SAFETY: `restore` makes three system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(restore) };
        Ok(Self { held, original_mask })
    }

    /// Waits up to `patience` for a signal, and passes it on to `child` if it is meant for it.
    pub fn pass_on(&self, child: &Child, patience: Duration) {
        let Some(info) = self.next(patience) else { return };
        let child = child.id() as libc::pid_t;
        let meant_for_child = match info.si_code {
            // SAFETY: a signal that a process sent has its sender's id.
            libc::SI_USER | libc::SI_QUEUE | libc::SI_TKILL => (unsafe { info.si_pid() }) != child,
            // The terminal signals the whole group, except that a hang-up goes to its leader alone.
            _ => {
                info.si_signo == libc::SIGHUP
                    && nix::unistd::getsid(None) == Ok(nix::unistd::getpid())
            }
        };
        // A failed write of our own raises these two in our own name.
        let ours = matches!(info.si_signo, libc::SIGPIPE | libc::SIGXFSZ)
            // SAFETY: the field is a plain integer whatever the signal.
            && unsafe { info.si_pid() } == nix::unistd::getpid().as_raw();
        if meant_for_child && !ours {
            // SAFETY: kill takes no pointer, and the child has not been reaped, so the id is its own.
            unsafe { libc::kill(child, info.si_signo) };
        }
    }

    /// Passes signals on until `child` ends.
    pub fn wait(&self, child: &mut Child) -> io::Result<ExitStatus> {
        loop {
            match child.try_wait()? {
                Some(status) => return Ok(status),
                // Its end is a signal too.
                None => self.pass_on(child, Duration::from_secs(1)),
            }
        }
    }

    fn next(&self, patience: Duration) -> Option<libc::siginfo_t> {
        let timeout = TimeSpec::from(patience);
        // SAFETY: zeros are a valid siginfo_t, and all three pointers are to live values.
        unsafe {
            let mut info = mem::zeroed();
            (libc::sigtimedwait(self.held.as_ref(), &mut info, timeout.as_ref()) > 0)
                .then_some(info)
        }
    }
}

impl Drop for Relay {
    /// Drops the signals that were for a program that has ended, so that the report is still made.
    fn drop(&mut self) {
        while self.next(Duration::ZERO).is_some() {}
        let _ = self.original_mask.thread_set_mask();
    }
}

/// Ends as the program did: with its exit status, or by the signal that killed it.
pub fn end_like(status: ExitStatus) -> ExitCode {
    let Some(number) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // Our core dump would replace the program's.
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    let _ = SigSet::empty().thread_set_mask();
    // SAFETY: the default needs no handler, and raise takes no pointer.
    unsafe {
        libc::signal(number, libc::SIG_DFL);
        libc::raise(number);
    }
    ExitCode::from(128 + number as u8)
}
