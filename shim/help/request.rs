//! Reads a copy between pageable and device memory from its call, and has the driver do a part of it.

use super::block::{Block, Side};
use crate::engine::Direction;
use crate::hooks::Invocation;
use crate::protocol::help::Reason;
use crate::protocol::role::{CopyShape, Role};

/// `CUDA_MEMCPY2D`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Rectangle {
    from: RectangleEnd,
    to: RectangleEnd,
    width: usize,
    height: usize,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct RectangleEnd {
    x: usize,
    y: usize,
    kind: u32,
    host: usize,
    device: usize,
    array: usize,
    pitch: usize,
}

/// The values of [`RectangleEnd::kind`].
const HOST: u32 = 1;
const DEVICE: u32 = 2;
const ARRAY: u32 = 3;
const UNIFIED: u32 = 4;

/// The most items of a batch that are taken over.
const LONGEST_BATCH: usize = 4096;

pub struct Request<'a> {
    invocation: &'a Invocation<'a>,
    pub shape: CopyShape,
    pub direction: Direction,
    pub stream: u64,
    pub is_async: bool,
}

impl Direction {
    /// The host's and the device's of a copy's destination and source, or the other way about.
    pub fn swap<T>(self, first: T, second: T) -> (T, T) {
        if self == Self::Up { (second, first) } else { (first, second) }
    }
}

impl Rectangle {
    pub fn of(block: &Block, direction: Direction) -> Self {
        let end = |Side { address, pitch }, kind| RectangleEnd {
            x: 0,
            y: 0,
            kind,
            host: address,
            device: address,
            array: 0,
            pitch,
        };
        let (to, from) = direction.swap(end(block.host, HOST), end(block.device, DEVICE));
        Self { from, to, width: block.width, height: block.height }
    }

    fn block(&self, direction: Direction) -> Option<Block> {
        let side = |end: RectangleEnd, kind| {
            let base = if end.kind == HOST { end.host } else { end.device };
            let is_valid = [kind, UNIFIED].contains(&end.kind)
                && end.x.checked_add(self.width)? <= end.pitch
                && i32::try_from(end.pitch).is_ok();
            let address = base.checked_add(end.y.checked_mul(end.pitch)?)?.checked_add(end.x)?;
            is_valid.then_some(Side { address, pitch: end.pitch })
        };
        let (host, device) = direction.swap(self.to, self.from);
        Block::new(side(host, HOST)?, side(device, DEVICE)?, self.width, self.height)
    }
}

impl<'a> Request<'a> {
    pub fn new(invocation: &'a Invocation<'a>, direction: Direction) -> Result<Self, Reason> {
        let Role::Copy(shape, stream_position) = invocation.function.role else {
            return Err(Reason::Shape);
        };
        let (stream, is_async) = (invocation.stream().unwrap_or(0), stream_position.is_some());
        let request = Self { invocation, shape, direction, stream, is_async };
        let is_known = match shape {
            // The others have a CUDA array at one end.
            CopyShape::Linear { bytes, .. } => bytes == 2,
            CopyShape::Rectangle => {
                request.rectangle().is_some_and(|it| it.to.kind != ARRAY && it.from.kind != ARRAY)
            }
            CopyShape::Batch => request.count() <= LONGEST_BATCH,
            CopyShape::Volume => false,
        };
        is_known.then_some(request).ok_or(Reason::Shape)
    }

    pub fn count(&self) -> usize {
        if self.shape == CopyShape::Batch { self.invocation.argument(3) as usize } else { 1 }
    }

    fn rectangle(&self) -> Option<Rectangle> {
        let described = self.invocation.argument(0) as *const Rectangle;
        // SAFETY: the function takes this argument as a pointer to one.
        (!described.is_null()).then(|| unsafe { described.read_unaligned() })
    }

    /// Its one block, or each of a batch's.
    pub fn blocks(&self) -> impl Iterator<Item = Result<Block, Reason>> {
        let linear = |[to, from, bytes]: [Option<u64>; 3]| {
            let (host, device) = self.direction.swap(to?, from?);
            Block::linear(host as usize, device as usize, bytes? as usize)
        };
        let block = move |index| match self.shape {
            CopyShape::Rectangle => self.rectangle()?.block(self.direction),
            CopyShape::Batch => linear([0, 1, 2].map(|at| self.invocation.word_behind(at, index))),
            _ => linear([0, 1, 2].map(|at| Some(self.invocation.argument(at)))),
        };
        (0..self.count()).map(move |index| block(index).ok_or(Reason::BadArguments))
    }

    /// Has the function that the program called copy a part of its one block.
    pub fn forward_part(&self, part: &Block) -> u32 {
        let (mut arguments, rectangle) =
            (self.invocation.arguments(), Rectangle::of(part, self.direction));
        if self.shape == CopyShape::Rectangle {
            arguments[0] = &raw const rectangle as u64;
        } else {
            let (to, from) = self.direction.swap(part.host.address, part.device.address);
            [arguments[0], arguments[1], arguments[2]] = [to, from, part.width].map(|it| it as u64);
        }
        // SAFETY: these name some of the bytes that the program's own arguments did.
        unsafe { self.invocation.forward_with(arguments) }
    }

    /// Has the driver copy the first byte of each item of a batch, and so judge its attributes.
    pub fn forward_first_bytes(&self) -> u32 {
        static ONES: [usize; LONGEST_BATCH] = [1; LONGEST_BATCH];
        let mut arguments = self.invocation.arguments();
        arguments[2] = ONES.as_ptr() as u64;
        // SAFETY: there is a size for each item, and no item is shorter.
        unsafe { self.invocation.forward_with(arguments) }
    }
}
