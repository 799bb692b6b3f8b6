//! Files, pipes and the standard streams, as raw interleaved samples with no header.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;

use nix::poll::PollFlags;

use super::NOT_STARTED;
use crate::flow::files::{FileUse, Pending, kind_of};
use crate::flow::{Block, BlockResult, CpuBlock, CpuWork, Item, Shape};
use doorbell_output::{Input, Output};

/// Reads a file, a FIFO or a device to its end. If that comes inside an item, the whole items are
/// delivered and the flow then fails.
pub fn file_source(path: impl Into<PathBuf>, item: Item) -> Block {
    let path = path.into();
    source(format!("read {}", path.display()), item, Input::Path(path))
}

/// [`file_source`] on descriptor 0. It does not see what [`io::stdin`] has already buffered.
pub fn stdin_source(item: Item) -> Block {
    source("read standard input".into(), item, Input::Standard)
}

/// Writes a file. A new or empty one grows as the flow runs. One that holds something is replaced
/// when the flow ends, and stays as it was if the flow fails or is cancelled. A device, a FIFO or
/// a descriptor such as /dev/stdout is written as it stands.
///
/// A flow is refused if another of its file blocks uses the same file, under any name, or if
/// numbers would replace what is plainly not samples, such as text or a program.
pub fn file_sink(path: impl Into<PathBuf>, item: Item) -> Block {
    sink(Output::new(path, kind_of(&item)), item)
}

/// Writes to descriptor 1.
pub fn stdout_sink(item: Item) -> Block {
    sink(Output::standard(), item)
}

fn source(name: String, item: Item, input: Input) -> Block {
    let (shape, file) = (Shape::new().output(item.clone(), 1), Some(FileUse::Reads(input.clone())));
    let reader = Reader { input, file: None, item, partial: Vec::new(), at_end: false };
    Block { file, ..Block::cpu(name, shape, reader) }
}

fn sink(output: Output, item: Item) -> Block {
    let (name, pending) = (format!("write {}", output.name()), Pending::default());
    let file = Some(FileUse::Writes(output.clone(), pending.clone()));
    let writer = Writer { output, pending, file: None };
    Block { file, ..Block::cpu(name, Shape::new().input(item, 1), writer) }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock)
}

struct Reader {
    input: Input,
    file: Option<File>,
    item: Item,
    /// The start of an item whose rest has not come yet.
    partial: Vec<u8>,
    at_end: bool,
}

impl CpuBlock for Reader {
    fn start(&mut self) -> BlockResult {
        let file = self.file.insert(match &self.input {
            Input::Path(path) => File::open(path)?,
            Input::Standard => io::stdin().as_fd().try_clone_to_owned()?.into(),
        });
        // A folder opens, and would fail only after the sinks had started.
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
    output: Output,
    pending: Pending,
    file: Option<File>,
}

impl CpuBlock for Writer {
    fn start(&mut self) -> BlockResult {
        if self.output.is_standard() {
            io::stdout().flush()?;
        }
        let draft = self.output.open()?;
        self.file = Some(draft.file().try_clone()?);
        self.pending.replace(Some(draft));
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
