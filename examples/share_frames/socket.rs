//! The Unix socket between the processes, which carries one descriptor and then only numbers.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{Flock, FlockArg};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};

use super::Result;

pub struct Listener {
    listener: UnixListener,
    path: PathBuf,
    /// Keeps two producers from both finding the socket stale. Any death releases it.
    _lock: Flock<File>,
}

impl Listener {
    /// Replaces the socket that a killed producer has left, and nothing else.
    pub fn bind(path: &Path) -> Result<Self> {
        let name = path.display();
        let failed = |error| format!("cannot listen on {name}: {error}. Name another path.");
        let mut lock = path.as_os_str().to_owned();
        lock.push(".lock");
        let lock = File::options().append(true).create(true).open(lock).map_err(failed)?;
        let lock =
            Flock::lock(lock, FlockArg::LockExclusiveNonblock).map_err(
                |(_, errno)| match errno {
                    Errno::EWOULDBLOCK => {
                        format!("a producer has {name}. Stop it, or name another.")
                    }
                    other => failed(other.into()),
                },
            )?;
        let is_socket = path.symlink_metadata().is_ok_and(|about| about.file_type().is_socket());
        let is_refusal = |error: io::Error| error.kind() == ErrorKind::ConnectionRefused;
        if is_socket && UnixStream::connect(path).is_err_and(is_refusal) {
            fs::remove_file(path).map_err(failed)?;
        }
        let listener = UnixListener::bind(path).map_err(failed)?;
        Ok(Self { listener, path: path.into(), _lock: lock })
    }

    pub fn accept(&self) -> io::Result<Connection> {
        Ok(Connection(self.listener.accept()?.0))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Receiving gives `None` once the other side has gone and all that it sent has been read. That is
/// the one place to learn of it: what is sent to a side that has gone is dropped.
pub struct Connection(UnixStream);

impl Connection {
    pub fn to(path: &Path) -> Result<Self> {
        UnixStream::connect(path).map(Self).map_err(|error| {
            format!("cannot connect to {}: {error}. Start a producer first.", path.display()).into()
        })
    }

    pub fn send(&mut self, number: u64) -> io::Result<()> {
        unless_gone(self.0.write_all(&number.to_ne_bytes())).map(drop)
    }

    pub fn receive(&mut self) -> io::Result<Option<u64>> {
        let mut bytes = [0; 8];
        unless_gone(self.0.read_exact(&mut bytes).map(|()| u64::from_ne_bytes(bytes)))
    }

    /// A descriptor needs a byte to travel with.
    pub fn send_descriptor(&mut self, descriptor: &OwnedFd) -> io::Result<()> {
        let (byte, descriptors) = ([IoSlice::new(&[0])], [descriptor.as_raw_fd()]);
        let rights = [ControlMessage::ScmRights(&descriptors)];
        let sent = sendmsg::<()>(self.0.as_raw_fd(), &byte, &rights, MsgFlags::MSG_NOSIGNAL, None);
        unless_gone(sent.map_err(Into::into)).map(drop)
    }

    pub fn receive_descriptor(&mut self) -> io::Result<Option<OwnedFd>> {
        let (mut byte, mut space) = ([0], nix::cmsg_space!(RawFd));
        let (mut byte, flags) = ([IoSliceMut::new(&mut byte)], MsgFlags::MSG_CMSG_CLOEXEC);
        let message = recvmsg::<()>(self.0.as_raw_fd(), &mut byte, Some(&mut space), flags);
        let Some(message) = unless_gone(message.map_err(Into::into))? else { return Ok(None) };
        let Some(ControlMessageOwned::ScmRights(numbers)) = message.cmsgs()?.next() else {
            return Ok(None);
        };
        // SAFETY: the kernel has just opened it for this process, and nothing else has it.
        Ok(numbers.first().map(|&number| unsafe { OwnedFd::from_raw_fd(number) }))
    }
}

fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    match result {
        Err(error) if matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}
