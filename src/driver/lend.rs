//! What a ticket or a graph can own on the GPU's behalf.

use bytemuck::Pod;

use super::{
    DeviceBuffer, DeviceSlice, Graph, Kernel, Pinned, PinnedSlice, Registered, RegisteredReadOnly,
    Signal,
};

pub trait Sealed {}

/// Buffers, kernels and graphs that a [`Ticket`](super::Ticket) or a [`Graph`] can own: any one of
/// them, or a tuple or `Vec` of them.
///
/// Work sees them through views, which can be read and written but not replaced or freed.
pub trait Lend: Sealed + 'static {
    /// `&mut PinnedSlice` for host memory, [`DeviceSlice`] for device memory, and a reference for
    /// the rest.
    type View<'a>;

    /// The view that queued work is given.
    fn view(&mut self) -> Self::View<'_>;
}

macro_rules! lend {
    ($([$($generics:tt)*] $owner:ty => $view:ty, |$this:ident| $body:expr;)*) => {$(
        impl<$($generics)*> Sealed for $owner {}
        impl<$($generics)*> Lend for $owner {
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

lend! {
    [T: Pod] Pinned<T> => &'a mut PinnedSlice<T>, |memory| memory;
    [T: Pod] Registered<T> => &'a mut PinnedSlice<T>, |memory| memory;
    [T: Pod] RegisteredReadOnly<T> => &'a PinnedSlice<T>, |memory| memory;
    [T: Pod] DeviceBuffer<T> => DeviceSlice<'a, T>, |buffer| buffer.as_slice();
    [] Kernel => &'a Kernel, |kernel| kernel;
    [] Signal => &'a Signal, |signal| signal;
    [H: Lend] Graph<'static, H> => &'a Graph<'static, H>, |graph| graph;
    [H: Lend] Vec<H> => Vec<H::View<'a>>, |all| all.iter_mut().map(H::view).collect();
    [] () => (), |_nothing| ();
}

macro_rules! lend_tuples {
    ($(($($item:ident),*))*) => {$(
        lend! {
            [$($item: Lend),*] ($($item,)*) => ($($item::View<'a>,)*), |tuple| {
                let ($($item,)*) = tuple;
                ($($item.view(),)*)
            };
        }
    )*};
}

lend_tuples! { (A) (A, B) (A, B, C) (A, B, C, D) (A, B, C, D, E) (A, B, C, D, E, F) }
