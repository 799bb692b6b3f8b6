//! What a driver function does, and which of its arguments say how.

/// An argument's position, from 0.
pub type Argument = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// `cuGetProcAddress`.
    Resolve,
    /// So cheap and so common that it is counted, and only now and then timed.
    Getter,
    /// One with no stream is on the default stream, and may block.
    Copy(CopyShape, Option<Argument>),
    /// The kernel is the first argument; this is the stream.
    Launch(Argument),
    /// `cuLaunchKernelEx`.
    LaunchWithConfig,
    /// Other work for the GPU, and its stream.
    Enqueue(Option<Argument>),
    RecordEvent,
    Wait(Awaited),
    Acquire(Resource, Handle),
    /// The first argument is what `Acquire` gave.
    Release(Resource),
    /// Writes a kernel's handle through the first argument, given its name as the third.
    FindKernel,
    BeginCapture,
    EndCapture,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyShape {
    Linear {
        to: End,
        from: End,
        bytes: Argument,
    },
    /// `CUDA_MEMCPY2D`.
    Rectangle,
    /// `CUDA_MEMCPY3D` or `CUDA_MEMCPY3D_PEER`.
    Volume,
    /// Arrays of destinations, sources and sizes, and their length.
    Batch,
}

/// One end of a copy, and the argument that has its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Device(Argument),
    /// Only the driver knows what kind of memory lies there.
    Any(Argument),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    Stream,
    Event,
    Context,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Resource {
    DeviceMemory,
    ManagedMemory,
    /// From a stream-ordered pool.
    PooledMemory,
    PinnedMemory,
    Context,
    Stream,
    Module,
    Graph,
}

/// How a function tells what it acquired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handle {
    /// It writes it through the first argument.
    Written,
    /// Likewise, and the second is a size.
    WrittenWithSize,
    /// Likewise, and the third and fourth are a width and a height.
    WrittenWithArea,
    /// The first two arguments are an address and a size.
    Given,
    /// The second argument is a device, whose primary context it is.
    OfDevice,
}

impl Role {
    /// Whether it gives the GPU something to do.
    pub fn submits(self) -> bool {
        matches!(self, Self::Copy(..) | Self::Enqueue(_)) || self.launches()
    }

    pub fn launches(self) -> bool {
        matches!(self, Self::Launch(_) | Self::LaunchWithConfig)
    }
}
