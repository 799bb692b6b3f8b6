//! What a ticket or a graph can own on the GPU's behalf.

use bytemuck::Pod;

use super::{
    DeviceBuffer, DeviceSlice, Event, Graph, Kernel, Managed, ManagedMut, Pinned, PinnedSlice,
    Registered, RegisteredReadOnly, Signal, Value,
};

/// What a [`Ticket`](super::Ticket) or a [`Graph`] can own: memory of any kind, kernels, events,
/// graphs and plain values; tuples, arrays, `Vec`s and `Option`s of those; and structs that
/// [`lend!`](crate::lend) defines.
///
/// Work sees them through views, which can be read and written but not replaced or freed.
///
/// # Safety
/// Whatever a view leads to must stay where it is, and alive, until `self` is dropped, even though
/// `self` moves and further views are made and used. Only [`Lend::view`] may be called on the
/// parts of `self` that it hands out. [`lend!`](crate::lend) sees to both.
pub unsafe trait Lend: 'static {
    /// `&mut PinnedSlice` for host memory, [`DeviceSlice`] for device memory, [`ManagedMut`] for
    /// managed memory, a copy for a plain value, and a reference for the rest.
    type View<'a>;

    /// The view that queued work is given.
    fn view(&mut self) -> Self::View<'_>;
}

/// Defines a struct that tickets and graphs can own, and a second one for its fields' views.
///
/// Each field must be [`Lend`]. Wrap any other `Copy` type, such as an `Instant`, in [`Value`].
///
/// ```
/// # fn main() -> doorbell::Result<()> {
/// # fake_cuda::stand_in(env!("OUT_DIR"));
/// # use doorbell::driver::{DeviceBuffer, Pinned};
/// # let gpu = doorbell::Gpu::open(0)?;
/// doorbell::lend! {
///     struct Job => JobView {
///         number: u32,
///         on_gpu: DeviceBuffer<u32>,
///         output: Pinned<u32>,
///     }
/// }
///
/// let job = Job { number: 7, on_gpu: gpu.alloc(4)?, output: gpu.pinned(4)? };
/// let ticket = gpu.stream()?.submit(job, |q, job: JobView| {
///     q.fill(job.on_gpu, job.number)?;
///     q.download(job.on_gpu, job.output)
/// })?;
/// assert_eq!(ticket.wait()?.output[..], [7; 4]);
/// # Ok(()) }
/// ```
#[macro_export]
macro_rules! lend {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident $(<$($parameter:ident: $bound:path),+ $(,)?>)? => $view:ident {
            $($(#[doc = $doc:expr])* $field_visibility:vis $field:ident: $type:ty),+ $(,)?
        }
    ) => {
        $(#[$attribute])*
        $visibility struct $name $(<$($parameter: $bound),+>)? {
            $($(#[doc = $doc])* $field_visibility $field: $type),+
        }

        #[doc = ::core::concat!("What queued work sees of a [`", ::core::stringify!($name), "`].")]
        #[allow(dead_code)]
        $visibility struct $view<'a $(, $($parameter: $bound + 'static),+)?> {
            $($(#[doc = $doc])* $field_visibility $field: <$type as $crate::driver::Lend>::View<'a>),+
        }

        // SAFETY: it hands out its fields' own views, and nothing else.
        unsafe impl $(<$($parameter: $bound + 'static),+>)? $crate::driver::Lend for $name $(<$($parameter),+>)? {
            type View<'a> = $view<'a $(, $($parameter),+)?>;

            fn view(&mut self) -> Self::View<'_> {
                // An attribute may have changed the struct. So each field is named by a pattern and
                // viewed as the type that it really has, which leaves no place for a `DerefMut`.
                let Self { $($field),+ } = self;
                $view { $($field: $crate::driver::Lend::view($field)),+ }
            }
        }
    };
}

macro_rules! views {
    ($([$($generics:tt)*] $owner:ty => $view:ty, |$this:ident| $body:expr;)*) => {$(
        // SAFETY: the view leads to memory outside `self`, which it cannot replace or free.
        unsafe impl<$($generics)*> Lend for $owner {
            type View<'a> = $view;

            #[inline]
            #[allow(non_snake_case, clippy::unused_unit)]
            fn view(&mut self) -> Self::View<'_> {
                let $this = self;
                $body
            }
        }
    )*};
}

views! {
    [T: Pod] Pinned<T> => &'a mut PinnedSlice<T>, |memory| memory;
    [T: Pod, O: 'static] Registered<T, O> => &'a mut PinnedSlice<T>, |memory| memory;
    [T: Pod, O: 'static] RegisteredReadOnly<T, O> => &'a PinnedSlice<T>, |memory| memory;
    [T: Pod] Managed<T> => ManagedMut<'a, T>, |memory| ManagedMut(memory);
    [T: Pod] DeviceBuffer<T> => DeviceSlice<'a, T>, |buffer| buffer.as_slice();
    [] Kernel => &'a Kernel, |kernel| kernel;
    [] Event => &'a Event, |event| event;
    [] Signal => &'a Signal, |signal| signal;
    [H: Lend] Graph<'static, H> => &'a Graph<'static, H>, |graph| graph;
    [H: Lend] Vec<H> => Vec<H::View<'a>>, |all| all.iter_mut().map(H::view).collect();
    [H: Lend, const N: usize] [H; N] => [H::View<'a>; N], |all| all.each_mut().map(H::view);
    [H: Lend] Option<H> => Option<H::View<'a>>, |maybe| maybe.as_mut().map(H::view);
    [T: Copy + 'static] Value<T> => Value<T>, |value| *value;
    [] () => (), |_nothing| ();
}

macro_rules! number_views {
    ($($type:ty)*) => { views! { $([] $type => $type, |number| *number;)* } };
}

number_views!(bool u8 u16 u32 u64 usize i8 i16 i32 i64 isize f32 f64);

macro_rules! tuple_views {
    ($(($($item:ident),*))*) => {$(
        views! {
            [$($item: Lend),*] ($($item,)*) => ($($item::View<'a>,)*), |tuple| {
                let ($($item,)*) = tuple;
                ($($item.view(),)*)
            };
        }
    )*};
}

tuple_views! { (A) (A, B) (A, B, C) (A, B, C, D) (A, B, C, D, E) (A, B, C, D, E, F) }
