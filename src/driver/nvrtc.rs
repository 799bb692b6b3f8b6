//! Compiling CUDA C with NVRTC, where it is installed.

use std::ffi::{CStr, CString, OsString, c_char};
use std::path::Path;
use std::{env, ptr};

use super::module::c_string;
use super::{Error, Gpu, Module, Result};
use crate::sys::nvrtc::{self, Api};

/// Each soname with the CUDA major version that it belongs to, newest first.
const SONAMES: [(u32, &str); 5] = [
    (13, "libnvrtc.so.13"),
    (12, "libnvrtc.so.12"),
    (11, "libnvrtc.so.11.2"),
    (10, "libnvrtc.so.10.2"),
    (0, "libnvrtc.so"),
];

macro_rules! nvrtc {
    ($api:expr, $function:ident($($arg:expr),*)) => {
        match $api.$function.get()?($($arg),*) {
            nvrtc::NVRTC_SUCCESS => Ok(()),
            code => Err(failure($api, stringify!($function), code)),
        }
    };
}

impl Gpu {
    /// `nvrtcCompileProgram`: compiles CUDA C for this GPU and loads it. `options` are NVRTC's, such
    /// as `-DN=4`. An error carries the compiler's log.
    ///
    /// NVRTC is the library that `DOORBELL_LIBNVRTC` names, or is found on the loader's path or in
    /// /usr/local/cuda.
    #[doc(alias = "nvrtcCompileProgram")]
    pub fn compile(&self, source: &str, options: &[&str]) -> Result<Module> {
        let api = load(self.driver().version().as_raw() / 1000)?;
        let (major, minor) = self.device().compute_capability()?;
        let (target, native) = target(&api, major * 10 + minor)?;
        let options = [target.as_str()].into_iter().chain(options.iter().copied());
        let options =
            options.map(|option| c_string(option, "an option")).collect::<Result<Vec<_>>>()?;
        let program = Program::compile(&api, &c_string(source, "the source")?, &options)?;
        if native {
            self.load_cubin(
                &program.output(api.nvrtcGetCUBINSize.get()?, api.nvrtcGetCUBIN.get()?)?,
            )
        } else {
            self.load_ptx(&String::from_utf8_lossy(
                &program.output(api.nvrtcGetPTXSize.get()?, api.nvrtcGetPTX.get()?)?,
            ))
        }
    }
}

/// Finds an NVRTC whose output a driver of `driver_major` can load.
fn load(driver_major: u32) -> Result<Api> {
    let names: Vec<OsString> =
        match env::var_os("DOORBELL_LIBNVRTC").filter(|name| !name.is_empty()) {
            Some(name) => vec![name],
            None => (SONAMES.iter().filter(|(major, _)| *major <= driver_major))
                .flat_map(|(_, name)| {
                    [name.into(), Path::new("/usr/local/cuda/lib64").join(name).into()]
                })
                .collect(),
        };
    let mut first_reason = None;
    for name in &names {
        // SAFETY: the toolkit's NVRTC, or the one that the user names, is trusted as libcuda is.
        let reason = match unsafe { Api::open(name) } {
            Ok(api) if api.nvrtcCompileProgram.get().is_ok() => {
                load_builtins(name.as_ref());
                return Ok(api);
            }
            Ok(_) => format!("{} has no nvrtcCompileProgram", name.display()),
            Err(error) => error.to_string(),
        };
        first_reason.get_or_insert(reason);
    }
    Err(Error::Load {
        library: "NVRTC".into(),
        reason: first_reason.unwrap_or_default(),
        advice: "Install the CUDA toolkit, set DOORBELL_LIBNVRTC to the path of libnvrtc.so, or load PTX instead.",
    })
}

/// NVRTC opens its built-in headers by soname, which the loader does not look for beside it.
fn load_builtins(nvrtc: &Path) {
    let beside = nvrtc.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten();
    for entry in beside.flatten() {
        if entry.file_name().to_string_lossy().starts_with("libnvrtc-builtins.so.") {
            // SAFETY: it is part of that NVRTC. If it does not load, NVRTC's log will say so.
            let _ = unsafe { Api::open(entry.path().as_os_str()) };
        }
    }
}

/// The option that names the target, and whether it gives machine code. That is preferred, because
/// a driver may be too old for this NVRTC's PTX. A GPU that NVRTC does not know gets PTX.
fn target(api: &Api, capability: u32) -> Result<(String, bool)> {
    let mut known = vec![capability.min(72) as i32];
    let listed = api.nvrtcGetSupportedArchs.get().is_ok();
    if listed {
        let mut count = 0;
        // SAFETY: the list is as long as NVRTC has just said.
        unsafe {
            nvrtc!(api, nvrtcGetNumSupportedArchs(&mut count))?;
            known.resize(count as usize, 0);
            nvrtc!(api, nvrtcGetSupportedArchs(known.as_mut_ptr()))?;
        }
    }
    let best = known.into_iter().map(|arch| arch as u32).filter(|&arch| arch <= capability).max();
    let native = listed && best == Some(capability);
    let kind = if native { "sm" } else { "compute" };
    Ok((format!("--gpu-architecture={kind}_{}", best.unwrap_or(capability)), native))
}

fn failure(api: &Api, call: &str, code: nvrtc::nvrtcResult) -> Error {
    // SAFETY: it returns a static string for any code.
    let name = api.nvrtcGetErrorString.get().map(|name| unsafe { CStr::from_ptr(name(code)) });
    Error::Compile { log: format!("{call} failed: {}", name.unwrap_or_default().to_string_lossy()) }
}

struct Program<'a> {
    api: &'a Api,
    raw: nvrtc::nvrtcProgram,
}

impl<'a> Program<'a> {
    fn compile(api: &'a Api, source: &CStr, options: &[CString]) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: the strings end in NULs, and there are no headers.
        unsafe {
            nvrtc!(
                api,
                nvrtcCreateProgram(
                    &mut raw,
                    source.as_ptr(),
                    c"kernel.cu".as_ptr(),
                    0,
                    ptr::null(),
                    ptr::null()
                )
            )
        }?;
        let program = Self { api, raw };
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        // SAFETY: the count is the list's length, and its strings end in NULs.
        let compiled = unsafe {
            nvrtc!(api, nvrtcCompileProgram(raw, options.len() as i32, options.as_ptr()))
        };
        if let Err(error) = compiled {
            let log =
                program.output(api.nvrtcGetProgramLogSize.get()?, api.nvrtcGetProgramLog.get()?)?;
            let log = String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n']).to_owned();
            return Err(if log.is_empty() { error } else { Error::Compile { log } });
        }
        Ok(program)
    }

    /// Reads an output through its pair of functions, one for the size and one for the bytes.
    fn output(
        &self,
        size: unsafe extern "C" fn(nvrtc::nvrtcProgram, *mut usize) -> nvrtc::nvrtcResult,
        read: unsafe extern "C" fn(nvrtc::nvrtcProgram, *mut c_char) -> nvrtc::nvrtcResult,
    ) -> Result<Vec<u8>> {
        let check = |code| match code {
            nvrtc::NVRTC_SUCCESS => Ok(()),
            _ => Err(failure(self.api, "reading NVRTC's output", code)),
        };
        let mut len = 0;
        // SAFETY: the program is alive, and the pointer is to a local.
        check(unsafe { size(self.raw, &mut len) })?;
        let mut bytes = vec![0u8; len];
        // SAFETY: the buffer is as long as NVRTC has just said.
        check(unsafe { read(self.raw, bytes.as_mut_ptr().cast()) })?;
        Ok(bytes)
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        if let Ok(destroy) = self.api.nvrtcDestroyProgram.get() {
            // SAFETY: the program is ours.
            unsafe { destroy(&mut self.raw) };
        }
    }
}
