//! A table of functions, filled by `dlsym`.

use std::error::Error;
use std::ffi::OsStr;
use std::fmt;
use std::mem::ManuallyDrop;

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

    /// # Safety
    /// `F` must be the function pointer type of `symbol`, and `library` must stay loaded.
    pub(crate) unsafe fn find(library: &Library, symbol: &'static str, since: u32) -> Self {
        // SAFETY: the caller vouches for the type; `Option` admits a symbol whose value is null.
        let found = unsafe { library.get::<Option<F>>(symbol) };
        Self { pointer: found.ok().and_then(|found| *found).ok_or(Missing { symbol, since }) }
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

/// Loads a library for good: libcuda's own threads outlive any handle to it.
pub(crate) unsafe fn open(name: &OsStr) -> Result<ManuallyDrop<Library>, OpenError> {
    // SAFETY: the caller vouches for the library's initialisers.
    match unsafe { Library::new(name) } {
        Ok(library) => Ok(ManuallyDrop::new(library)),
        Err(error) => Err(OpenError(error.source().unwrap_or(&error).to_string())),
    }
}

macro_rules! functions {
    ($(#[since = $since:literal] pub fn $name:ident($($arg:ident: $ty:ty),* $(,)?) -> $ret:ty;)*) => {
        /// The library's functions.
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub struct Api {
            $(pub $name: crate::Function<unsafe extern "C" fn($($arg: $ty),*) -> $ret>,)*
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
                // SAFETY: passed on to the caller; each type comes from NVIDIA's header.
                unsafe {
                    let library = crate::table::open(name)?;
                    Ok(Self { $($name: crate::Function::find(&library, stringify!($name), $since),)* })
                }
            }
        }
    };
}
