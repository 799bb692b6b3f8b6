//! Launching a kernel: its arguments, and the call.

use std::ffi::c_void;
use std::ptr;

use bytemuck::Pod;

use super::{
    DeviceBuffer, DeviceSlice, Gpu, Grid, Kernel, Mapped, MappedMut, Queue, Result, Signal,
};
use crate::sys::{self, CUdeviceptr};

/// One argument of a kernel: a number, a `bool`, a [`Value`], or memory that is borrowed for `'q` and passed
/// as a pointer.
pub trait KernelArg<'q>: RawArg {}

/// What the driver is given for an argument. Other crates cannot name it, which seals [`KernelArg`].
pub trait RawArg {
    type Raw: Pod;

    fn into_raw(self, gpu: &Gpu) -> Result<Self::Raw>;
}

/// Passes any plain data, such as a `#[repr(C)]` struct, by value.
#[derive(Clone, Copy, Debug)]
pub struct Value<T>(pub T);

macro_rules! arguments {
    ($([$($generics:tt)*] $type:ty => $raw:ty, |$this:ident, $gpu:ident| $body:expr;)*) => {$(
        impl<'q, 'a: 'q, $($generics)*> KernelArg<'q> for $type {}
        impl<'a, $($generics)*> RawArg for $type {
            type Raw = $raw;

            #[inline]
            fn into_raw(self, $gpu: &Gpu) -> Result<$raw> {
                let $this = self;
                $body
            }
        }
    )*};
}

arguments! {
    [T: Pod] DeviceSlice<'a, T> => CUdeviceptr, |slice, gpu| gpu.check_owns(slice.gpu(), "device memory").map(|()| slice.as_raw());
    [T: Pod] &'a DeviceBuffer<T> => CUdeviceptr, |buffer, gpu| buffer.as_slice().into_raw(gpu);
    [T: Pod] Mapped<'a, T> => CUdeviceptr, |mapped, gpu| mapped.0.into_raw(gpu);
    [T: Pod] MappedMut<'a, T> => CUdeviceptr, |mapped, gpu| mapped.0.into_raw(gpu);
    [] &'a Signal => CUdeviceptr, |signal, gpu| signal.address_on(gpu);
}

macro_rules! numbers {
    ($($type:ty)*) => {$(
        impl KernelArg<'_> for $type {}
        impl RawArg for $type {
            type Raw = Self;

            #[inline]
            fn into_raw(self, _: &Gpu) -> Result<Self> {
                Ok(self)
            }
        }
    )*};
}

numbers!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize f32 f64);

impl KernelArg<'_> for bool {}
impl RawArg for bool {
    type Raw = u8;

    #[inline]
    fn into_raw(self, _: &Gpu) -> Result<u8> {
        Ok(self.into())
    }
}

impl<T: Pod> KernelArg<'_> for Value<T> {}
impl<T: Pod> RawArg for Value<T> {
    type Raw = T;

    #[inline]
    fn into_raw(self, _: &Gpu) -> Result<T> {
        Ok(self.0)
    }
}

/// A kernel's arguments: a tuple of up to 16 [`KernelArg`]s.
pub trait KernelArgs<'q>: RawArgs {}

/// [`RawArg`] for a tuple.
pub trait RawArgs {
    /// The size of each argument.
    const SIZES: &'static [usize];

    /// Lays the arguments out on the stack, and calls `launch` with a list of pointers to them.
    fn with_pointers(
        self,
        gpu: &Gpu,
        launch: impl FnOnce(*mut *mut c_void) -> Result<()>,
    ) -> Result<()>;
}

macro_rules! tuples {
    ($($first:ident $($rest:ident)*)?) => {
        impl<'q, $($first: KernelArg<'q>, $($rest: KernelArg<'q>),*)?> KernelArgs<'q> for ($($first, $($rest),*)?) {}
        impl<$($first: RawArg, $($rest: RawArg),*)?> RawArgs for ($($first, $($rest),*)?) {
            const SIZES: &'static [usize] = &[$(size_of::<$first::Raw>(), $(size_of::<$rest::Raw>()),*)?];

            #[inline]
            #[allow(non_snake_case, unused_variables)]
            fn with_pointers(self, gpu: &Gpu, launch: impl FnOnce(*mut *mut c_void) -> Result<()>) -> Result<()> {
                let ($($first, $($rest),*)?) = self;
                $(let (mut $first, $(mut $rest),*) = ($first.into_raw(gpu)?, $($rest.into_raw(gpu)?),*);)?
                let mut pointers = [$(ptr::from_mut(&mut $first).cast(), $(ptr::from_mut(&mut $rest).cast(),)*)? ptr::null_mut()];
                launch(pointers.as_mut_ptr())
            }
        }
        $(tuples!($($rest)*);)?
    };
}

tuples!(A B C D E F G H I J K L M N O P);

impl<'q> Queue<'q> {
    /// `cuLaunchKernel`: runs a kernel.
    ///
    /// # Safety
    /// `args` must match the kernel's parameters in number, size and order. The kernel must stay
    /// within the memory that they name, must not write through a [`Mapped`], and must end.
    #[doc(alias = "cuLaunchKernel")]
    #[inline]
    pub unsafe fn launch(
        self,
        kernel: &'q Kernel,
        grid: Grid,
        args: impl KernelArgs<'q>,
    ) -> Result<()> {
        let gpu = self.gpu();
        gpu.check_owns(kernel.gpu(), "kernel")?;
        // SAFETY: the kernel and its memory are borrowed for `'q`, and the caller vouches for the
        // rest.
        args.with_pointers(gpu, |pointers| unsafe { self.launch_raw(kernel, grid, pointers) })
    }

    /// # Safety
    /// As for [`Queue::launch`], with a pointer to each argument. The kernel must be of this GPU.
    #[inline]
    pub(super) unsafe fn launch_raw(
        self,
        kernel: &Kernel,
        grid: Grid,
        pointers: *mut *mut c_void,
    ) -> Result<()> {
        let Grid { blocks: [x, y, z], threads: [tx, ty, tz], shared_bytes, .. } = grid;
        let (gpu, function, stream) = (self.gpu(), kernel.as_raw(), self.as_raw());
        // SAFETY: passed on to the caller. The driver copies the arguments before it returns.
        let launched = unsafe {
            match grid.cluster {
                Some(size) => self.launch_clusters(kernel, grid, size, pointers),
                None if grid.cooperative => {
                    call!(gpu => cuLaunchCooperativeKernel(function, x, y, z, tx, ty, tz, shared_bytes, stream, pointers))
                }
                None => {
                    call!(gpu => cuLaunchKernel(function, x, y, z, tx, ty, tz, shared_bytes, stream, pointers, ptr::null_mut()))
                }
            }
        };
        launched.map_err(|error| kernel.explain_refusal(grid, error))
    }

    /// # Safety
    /// As for [`Queue::launch_raw`].
    unsafe fn launch_clusters(
        self,
        kernel: &Kernel,
        grid: Grid,
        [x, y, z]: [u32; 3],
        pointers: *mut *mut c_void,
    ) -> Result<()> {
        let [mut cluster, mut cooperative] = [sys::CUlaunchAttribute::default(); 2];
        cluster.id = sys::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
        (cluster.value.clusterDim.x, cluster.value.clusterDim.y, cluster.value.clusterDim.z) =
            (x, y, z);
        (cooperative.id, cooperative.value.cooperative) = (sys::CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 1);
        let mut attributes = [cluster, cooperative];
        let config = sys::CUlaunchConfig {
            gridDimX: grid.blocks[0],
            gridDimY: grid.blocks[1],
            gridDimZ: grid.blocks[2],
            blockDimX: grid.threads[0],
            blockDimY: grid.threads[1],
            blockDimZ: grid.threads[2],
            sharedMemBytes: grid.shared_bytes,
            hStream: self.as_raw(),
            attrs: attributes.as_mut_ptr(),
            numAttrs: 1 + u32::from(grid.cooperative),
        };
        // SAFETY: passed on to the caller, and there are that many attributes.
        unsafe {
            call!(self.gpu() => cuLaunchKernelEx(&config, kernel.as_raw(), pointers, ptr::null_mut()))
        }
    }
}
