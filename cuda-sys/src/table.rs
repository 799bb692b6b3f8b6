//! A table of functions, filled by `dlsym` or by a resolver of the caller's.

use std::error::Error;
use std::ffi::{CStr, CString, OsStr, c_void};
use std::mem::{self, ManuallyDrop};
use std::panic::RefUnwindSafe;
use std::sync::Arc;
use std::{fmt, ptr};

use libloading::Library;

/// One function of a library, which an older version may lack.
#[derive(Clone, Copy, Debug)]
pub struct Function<F> {
    pointer: Result<F, Missing>,
}

impl<F: Copy> Function<F> {
    /// The function, or which version it needs.
    #[inline]
    pub fn get(&self) -> Result<F, Missing> {
        self.pointer
    }

    /// The function at `address`, which is null if the library lacks it. `symbol` and `since` say
    /// what is missing then, as in [`Missing`].
    ///
    /// # Safety
    /// `F` must be the type of a pointer to that function, which must stay loaded.
    pub unsafe fn at(address: *const c_void, symbol: &'static str, since: u32) -> Self {
        const { assert!(size_of::<F>() == size_of::<usize>(), "F must be a function pointer") };
        // SAFETY: the sizes agree, and the caller vouches for the type.
        let found = (!address.is_null()).then(|| unsafe { mem::transmute_copy(&address) });
        Self { pointer: found.ok_or(Missing { symbol, since }) }
    }
}

type Resolve = dyn Fn(&CStr) -> *const c_void + Send + Sync + RefUnwindSafe;

/// Gives a symbol's address, or null.
#[derive(Clone)]
pub(crate) struct Resolver(pub(crate) Arc<Resolve>);

impl Resolver {
    /// Loads a library for good: libcuda's own threads outlive any handle to it.
    pub(crate) unsafe fn open(name: &OsStr) -> Result<Self, OpenError> {
        // SAFETY: the caller vouches for the library's initialisers.
        let library = match unsafe { Library::new(name) } {
            Ok(library) => ManuallyDrop::new(library),
            Err(error) => return Err(OpenError(error.source().unwrap_or(&error).to_string())),
        };
        Ok(Self(Arc::new(move |symbol: &CStr| {
            // SAFETY: any symbol has an address, which is not followed here.
            unsafe { library.get::<*const c_void>(symbol) }.map_or(ptr::null(), |found| *found)
        })))
    }

    /// # Safety
    /// As for [`Function::at`].
    pub(crate) unsafe fn find<F: Copy>(&self, symbol: &'static str, since: u32) -> Function<F> {
        let address = CString::new(symbol).map_or(ptr::null(), |symbol| self.0(&symbol));
        // SAFETY: passed on to the caller.
        unsafe { Function::at(address, symbol, since) }
    }
}

impl fmt::Debug for Resolver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Resolver")
    }
}

/// A function that the loaded library does not export.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Missing {
    /// Its exact symbol.
    pub symbol: &'static str,
    /// The CUDA version that introduced it, as 1000 × major + 10 × minor.
    pub since: u32,
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} needs CUDA {}.{}", self.symbol, self.since / 1000, self.since % 1000 / 10)
    }
}

impl Error for Missing {}

/// Why the dynamic loader refused a library.
#[derive(Clone, Debug)]
pub struct OpenError(String);

impl fmt::Display for OpenError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for OpenError {}

macro_rules! functions {
    ($(#[since = $since:literal] pub fn $name:ident($($arg:ident: $ty:ty),* $(,)?) -> $ret:ty;)*) => {
        /// The library's functions.
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub struct Api {
            $(pub $name: crate::Function<unsafe extern "C" fn($($arg: $ty),*) -> $ret>,)*
            resolver: crate::table::Resolver,
        }

        impl Api {
            /// Every bound symbol, with the CUDA version that introduced it.
            pub const SYMBOLS: &[(&str, u32)] = &[$((stringify!($name), $since)),*];

            /// `dlopen`: loads a library by path or by name. It is never unloaded.
            ///
            /// # Safety
            /// The library's initialisers run. Any of these symbols that it exports must have
            /// NVIDIA's signature.
            pub unsafe fn open(name: &std::ffi::OsStr) -> Result<Self, crate::OpenError> {
                // SAFETY: passed on to the caller.
                unsafe { crate::table::Resolver::open(name).map(|resolver| Self::fill(resolver)) }
            }

            /// Fills the table from `resolve`, which gives an exact symbol's address, or null. It
            /// suits a driver that is linked in, and a preloaded library that must not find its own
            /// hooks. [`Api::find`] asks it too.
            ///
            /// # Safety
            /// Each function that it gives must have NVIDIA's signature, and stay loaded for good.
            pub unsafe fn from_resolver(
                resolve: impl Fn(&std::ffi::CStr) -> *const std::ffi::c_void + Send + Sync + 'static,
            ) -> Self {
                let resolve = std::panic::AssertUnwindSafe(resolve);
                let resolve = move |symbol: &std::ffi::CStr| (*resolve)(symbol);
                // SAFETY: passed on to the caller.
                unsafe { Self::fill(crate::table::Resolver(std::sync::Arc::new(resolve))) }
            }

            unsafe fn fill(resolver: crate::table::Resolver) -> Self {
                // SAFETY: each type comes from NVIDIA's header.
                unsafe { Self { $($name: resolver.find(stringify!($name), $since),)* resolver } }
            }

            /// Any other function, by its exact symbol, such as `cuCtxGetLimit` or
            /// `cuMemAllocPitch_v2`. `since` is the version to name if it is missing.
            ///
            /// # Safety
            /// `F` must be the type of a pointer to that function.
            pub unsafe fn find<F: Copy>(&self, symbol: &'static str, since: u32) -> Result<F, crate::Missing> {
                // SAFETY: passed on to the caller.
                unsafe { self.resolver.find(symbol, since) }.get()
            }
        }
    };
}
