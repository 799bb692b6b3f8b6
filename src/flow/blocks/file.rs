//! Files, pipes and the standard streams, as raw interleaved samples with no header.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;

use nix::poll::PollFlags;

use super::NOT_STARTED;
use crate::flow::{Block, BlockResult, CpuBlock, CpuWork, Item, Shape};

type Open = Box<dyn Fn() -> io::Result<File> + Send>;

/// Reads a file, a FIFO or a device to its end. If that comes inside an item, the whole items are
/// delivered and the flow then fails.
pub fn file_source(path: impl Into<PathBuf>, item: Item) -> Block {
    let path = path.into();
    source(format!("read {}", path.display()), item, Box::new(move || File::open(&path)))
}

/// [`file_source`] on descriptor 0. It does not see what [`io::stdin`] has already buffered.
pub fn stdin_source(item: Item) -> Block {
    source("read standard input".into(), item, Box::new(|| duplicate(io::stdin())))
}

/// Writes a file, which is created or emptied when the flow starts.
pub fn file_sink(path: impl Into<PathBuf>, item: Item) -> Block {
    let path = path.into();
    sink(format!("write {}", path.display()), item, Box::new(move || File::create(&path)))
}

/// Writes to descriptor 1.
pub fn stdout_sink(item: Item) -> Block {
    let open = || io::stdout().flush().and_then(|()| duplicate(io::stdout()));
    sink("write standard output".into(), item, Box::new(open))
}

fn duplicate(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

fn source(name: String, item: Item, open: Open) -> Block {
    let shape = Shape::new().output(item.clone(), 1);
    Block::cpu(name, shape, Reader { open, file: None, item, partial: Vec::new(), at_end: false })
}

fn sink(name: String, item: Item, open: Open) -> Block {
    Block::cpu(name, Shape::new().input(item, 1), Writer { open, file: None })
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock)
}

struct Reader {
    open: Open,
    file: Option<File>,
    item: Item,
    /// The start of an item whose rest has not come yet.
    partial: Vec<u8>,
    at_end: bool,
}

impl CpuBlock for Reader {
    fn start(&mut self) -> BlockResult {
        let file = self.file.insert((self.open)()?);
        // A folder opens, and would fail only after the sinks had emptied their files.
        if file.metadata()?.is_dir() {
            return Err(io::Error::from(ErrorKind::IsADirectory).into());
        }
        Ok(())
    }

    fn work(&mut self, work: &mut CpuWork<'_>) -> BlockResult {
        let mut file = self.file.as_ref().ok_or(NOT_STARTED)?;
        let mut filled = self.partial.len();
        work.output(0)?[..filled].copy_from_slice(&self.partial);
        while filled < self.item.size()
            && !self.at_end
            && work.wait_for(file.as_fd(), PollFlags::POLLIN)?
        {
            match file.read(&mut work.output(0)?[filled..]) {
                Ok(0) => self.at_end = true,
                Ok(count) => filled += count,
                Err(error) if is_transient(&error) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let items = filled / self.item.size();
        work.output::<u8>(0)?[items * self.item.size()..filled].clone_into(&mut self.partial);
        if items == 0 {
            work.end();
        }
        work.truncate(0, items)
    }

    fn finish(&mut self) -> BlockResult {
        if !self.at_end || self.partial.is_empty() {
            return Ok(());
        }
        let (left, item, size) = (self.partial.len(), &self.item, self.item.size());
        let message =
            format!("it ends inside a sample, after {left} of the {size} bytes of a {item}");
        Err(io::Error::new(ErrorKind::UnexpectedEof, message).into())
    }
}

struct Writer {
    open: Open,
    file: Option<File>,
}

impl CpuBlock for Writer {
    fn start(&mut self) -> BlockResult {
        self.file = Some((self.open)()?);
        Ok(())
    }

    fn work(&mut self, work: &mut CpuWork<'_>) -> BlockResult {
        let (mut file, mut rest) = (self.file.as_ref().ok_or(NOT_STARTED)?, work.input::<u8>(0)?);
        while !rest.is_empty() && work.wait_for(file.as_fd(), PollFlags::POLLOUT)? {
            match file.write(rest) {
                Ok(0) => return Err(io::Error::from(ErrorKind::WriteZero).into()),
                Ok(count) => rest = &rest[count..],
                Err(error) if is_transient(&error) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// A network file system may report a full disk only now.
    fn finish(&mut self) -> BlockResult {
        self.file.take().map(nix::unistd::close).transpose().map_err(io::Error::from)?;
        Ok(())
    }
}
