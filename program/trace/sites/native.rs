//! Finds the user's own frame in a native stack, by debug information or else by symbols.

use std::borrow::Cow;
use std::collections::HashMap;

use addr2line::Loader;

use super::framework::{Framework, file_name};
use super::names::bare_name;
use super::place::{Place, shorten};
use super::stack::Frame;
use crate::trace::calls::api::Kernels;

/// The starts of the names of NVIDIA's libraries, the runtime's first.
const CUDA_LIBRARIES: [&str; 14] = [
    "libcudart",
    "libcuda.",
    "libcublas",
    "libcudnn",
    "libcufft",
    "libcurand",
    "libcusolver",
    "libcusparse",
    "libcufile",
    "libcutensor",
    "libnccl",
    "libnpp",
    "libnvinfer",
    "libnvjpeg",
];
const SYSTEM_LIBRARIES: [&str; 6] =
    ["libc.", "libc-", "libpthread", "libstdc++", "libgomp", "ld-linux"];

/// Where the headers and crates lie that are compiled into a program, and are not its own.
const LIBRARY_SOURCES: [&str; 11] = [
    "/cuda_runtime.h",
    ".stub.c",
    "/include/crt/",
    "/thrust/",
    "/cub/",
    "/cccl/",
    "/include/cuda/",
    "/include/c++/",
    "/rustc/",
    "/.cargo/registry/",
    "/.cargo/git/",
];
/// The starts of their functions' names.
const LIBRARY_FUNCTIONS: [&str; 9] = [
    "thrust::",
    "cub::",
    "std::",
    "core::",
    "cudarc::",
    "doorbell::",
    "cudart::",
    "__cuda",
    "libcudart_static",
];
/// How CUDA's own functions start, before a capital.
const API_PREFIXES: [&str; 8] =
    ["cuda", "cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse", "nccl"];

#[derive(Default)]
pub struct Symboliser {
    /// `None` for a file that cannot be read.
    binaries: HashMap<String, Option<Loader>>,
}

/// A function on the stack. One that was inlined has its own.
struct Function<'a> {
    frame: &'a Frame,
    symbol: Option<String>,
    name: Option<String>,
    bare_name: String,
    file: Option<String>,
    line: Option<u64>,
}

impl Symboliser {
    /// The innermost caller outside CUDA's libraries, and which of CUDA's interfaces it calls.
    pub fn caller(&mut self, frames: &[Frame], kernels: &Kernels) -> Option<(Place, Framework)> {
        let is_in = |frame: &Frame, libraries: &[&str]| {
            libraries.iter().any(|start| file_name(&frame.file).starts_with(start))
        };
        let outside = frames.iter().filter(|frame| !is_in(frame, &CUDA_LIBRARIES));
        let functions: Vec<_> = outside.flat_map(|frame| self.functions_at(frame)).collect();
        let uses_runtime = frames.iter().any(|frame| is_in(frame, &CUDA_LIBRARIES[..1]))
            || functions.iter().any(|function| function.is_api());

        let callers = &functions[linked_in_frames(&functions, kernels)..];
        let is_users = |function: &&Function| {
            !is_in(function.frame, &SYSTEM_LIBRARIES)
                && Framework::of_file(&function.frame.file).is_none()
                && !function.is_library()
        };
        let chosen = callers.iter().find(is_users).or(callers.first()).or(functions.last())?;
        Some((chosen.place(), if uses_runtime { Framework::Runtime } else { Framework::Driver }))
    }

    /// The functions at a return address, from the innermost that was inlined.
    fn functions_at<'a>(&mut self, frame: &'a Frame) -> Vec<Function<'a>> {
        let loader = self.binaries.entry(frame.file.clone());
        let loader = loader.or_insert_with(|| Loader::new(&frame.file).ok()).as_ref();
        let address = frame.number.saturating_sub(1);
        let function = |symbol: Option<String>, file: Option<&str>, line: Option<u32>| {
            let demangle = |it| addr2line::demangle_auto(Cow::from(it), None).into_owned();
            let name = symbol.as_ref().map(demangle);
            let bare_name = name.as_deref().map(bare_name).unwrap_or_default();
            let (file, line) = (file.map(String::from), line.map(u64::from));
            Function { frame, symbol, name, bare_name, file, line }
        };
        let mut found = Vec::new();
        if let Some(mut inlined) = loader.and_then(|loader| loader.find_frames(address).ok()) {
            while let Ok(Some(one)) = inlined.next() {
                let symbol = one.function.and_then(|it| Some(it.raw_name().ok()?.into_owned()));
                let (file, line) = one.location.map_or((None, None), |it| (it.file, it.line));
                found.push(function(symbol, file, line));
            }
        }
        if found.is_empty() {
            let symbol = loader.and_then(|loader| loader.find_symbol(address));
            found.push(function(symbol.map(String::from), None, None));
        }
        found
    }
}

/// How many of the innermost functions are CUDA's, linked into the program or written by nvcc.
fn linked_in_frames(functions: &[Function], kernels: &Kernels) -> usize {
    let mut count = 0;
    for (index, function) in functions.iter().enumerate() {
        let callee = index.checked_sub(1).map(|index| &functions[index]);
        if function.is_api() || function.is_library() || function.stands_for_kernel(callee, kernels)
        {
            count = index + 1;
        } else if function.file.is_some() || function.name.is_some() && count > 0 {
            break;
        }
    }
    count
}

impl Function<'_> {
    fn bare_name(&self) -> &str {
        self.bare_name.trim_start_matches('<')
    }

    /// Such as `cudaMemcpy`, from a static library. One with a source file is the user's namesake.
    fn is_api(&self) -> bool {
        let mut rests =
            API_PREFIXES.iter().filter_map(|prefix| self.bare_name().strip_prefix(prefix));
        self.file.is_none() && rests.any(|rest| rest.starts_with(char::is_uppercase))
    }

    fn is_library(&self) -> bool {
        let file = self.file.as_deref().unwrap_or_default();
        LIBRARY_SOURCES.iter().any(|part| file.contains(part))
            || LIBRARY_FUNCTIONS.iter().any(|start| self.bare_name().starts_with(start))
            || self.is_launch_stub()
    }

    fn is_launch_stub(&self) -> bool {
        self.name.as_ref().is_some_and(|name| name.contains("__device_stub_"))
    }

    /// nvcc gives each kernel a host function of the same name, which calls its launch stub.
    fn stands_for_kernel(&self, callee: Option<&Function>, kernels: &Kernels) -> bool {
        let own = self.bare_name().rsplit("::").next().filter(|name| !name.is_empty());
        let stub = callee.filter(|it| it.is_launch_stub()).and_then(|it| it.name.as_ref());
        self.symbol.as_ref().is_some_and(|symbol| kernels.has_symbol(symbol))
            || own.zip(stub).is_some_and(|(own, stub)| {
                stub.contains(&format!("{}{own}", own.len())) || stub.contains(&format!("_{own}<"))
            })
    }

    fn place(&self) -> Place {
        let function = self.name.as_ref().map(|_| self.bare_name.clone());
        match &self.file {
            Some(file) => {
                Place { file: Some(shorten(file)), line: self.line, function, ..Place::default() }
            }
            None => Place {
                function,
                binary: Some(shorten(&self.frame.file)),
                address: Some(self.frame.number.saturating_sub(1)),
                ..Place::default()
            },
        }
    }
}
