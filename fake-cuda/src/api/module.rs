//! Modules and launches. Of PTX it reads only the version and each kernel's parameters.

use std::ffi::{CStr, c_char, c_int, c_void};

use doorbell_sys::*;

use super::device::write_text;
use crate::memory::Memory;
use crate::state::{Function, Object, Outcome, State, require, valid};
use crate::twins::{Launch, Twin};
use crate::work::{Action, Work};

const SHARED_MEMORY: usize = 48 << 10;

/// 10 × major + minor.
fn version(ptx: &str) -> Option<u32> {
    ptx.split_once(".version ")?.1.split_whitespace().next()?.replace('.', "").parse().ok()
}

/// The size of `.param .u64 name` or of `.param .align 8 .b8 name[64]`.
fn parameter_size(text: &str) -> Option<usize> {
    let bits: usize =
        text.split_whitespace().find_map(|word| word.strip_prefix('.')?.get(1..)?.parse().ok())?;
    let count = text
        .split_once('[')
        .map_or(Some(1), |(_, rest)| rest.trim().trim_end_matches(']').parse().ok())?;
    Some(bits / 8 * count)
}

fn kernels(ptx: &str) -> Option<Vec<(String, Vec<usize>)>> {
    let entries = ptx.split(".entry ").skip(1).map(|entry| {
        let (name, parameters) = entry.split_once(')')?.0.split_once('(')?;
        let sizes =
            parameters.split(',').filter(|text| !text.trim().is_empty()).map(parameter_size);
        Some((name.trim().to_owned(), sizes.collect::<Option<_>>()?))
    });
    entries.collect()
}

impl State {
    fn function(&mut self, handle: CUfunction) -> Outcome<Function> {
        self.device()?;
        match self.object(handle)? {
            Object::Function(function) => Ok(function.clone()),
            _ => Err(CUDA_ERROR_INVALID_HANDLE),
        }
    }

    /// Checks a launch, and copies its arguments.
    pub unsafe fn launch(
        &mut self,
        function: CUfunction,
        [x, y, z]: [u32; 3],
        [tx, ty, tz]: [u32; 3],
        shared: u32,
        parameters: *mut *mut c_void,
    ) -> Outcome<Work> {
        let function = self.function(function)?;
        let threads = u64::from(tx).saturating_mul(ty.into()).saturating_mul(tz.into());
        valid((1..1 << 31).contains(&x) && y.min(z) > 0 && y.max(z) < 1 << 16)?;
        valid((1..=1024).contains(&threads) && shared as usize <= SHARED_MEMORY)?;
        let Some(twin) = Twin::find(&function.name) else {
            return self.violation(format!("the kernel {} has no CPU twin", function.name));
        };
        let (mut arguments, mut uses) = (Vec::new(), vec![function.module]);
        for (index, &size) in function.parameter_sizes.iter().enumerate() {
            let argument = unsafe { *parameters.add(index) };
            if argument.is_null() {
                return self.violation(format!("{} is given too few arguments", function.name));
            }
            let bytes = unsafe { std::slice::from_raw_parts(argument.cast::<u8>(), size) };
            let pointers = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
            uses.extend(
                pointers.filter_map(|address| {
                    Some(self.memory.find(self.memory.behind(address)?)?.1.id)
                }),
            );
            arguments.push(bytes.to_vec());
        }
        let launch = Launch { arguments, memory: Memory::default() };
        Ok(Work { action: Action::Kernel(twin, launch), uses })
    }
}

exports! {
    fn cuModuleLoadDataEx(state, module: *mut CUmodule, image: *const c_void, count: u32, options: *mut CUjit_option, values: *mut *mut c_void) {
        let ptx = CStr::from_ptr(image.cast()).to_string_lossy();
        require(!ptx.starts_with("\x7fELF"), CUDA_ERROR_NO_BINARY_FOR_GPU)?;
        let Some((version, kernels)) = version(&ptx).zip(kernels(&ptx)) else {
            let option = |name| (0..count as usize).find(|&i| *options.add(i) == name).map(|i| *values.add(i));
            if let Some((log, room)) = option(CU_JIT_ERROR_LOG_BUFFER).zip(option(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)) {
                write_text("ptxas (fake), line 1; fatal: cannot parse this", log.cast(), room.addr());
            }
            return Err(CUDA_ERROR_INVALID_PTX);
        };
        require(version <= state.profile.ptx, CUDA_ERROR_UNSUPPORTED_PTX_VERSION)?;
        *module = state.add(Object::Module)?;
        for (name, parameter_sizes) in kernels {
            state.add::<CUfunc_st>(Object::Function(Function { module: (*module).addr(), name, parameter_sizes }))?;
        }
    }

    fn cuModuleUnload(state, module: CUmodule) {
        state.destroy(module)?;
        state.objects.retain(|_, (_, object)| !matches!(object, Object::Function(f) if f.module == module.addr()));
    }

    fn cuModuleGetFunction(state, function: *mut CUfunction, module: CUmodule, name: *const c_char) {
        state.device().and(state.object(module))?;
        let name = CStr::from_ptr(name).to_string_lossy();
        let wanted = |object: &Object| matches!(object, Object::Function(f) if f.module == module.addr() && f.name == name);
        *function = *state.objects.iter().find(|(_, (_, object))| wanted(object)).ok_or(CUDA_ERROR_NOT_FOUND)?.0 as CUfunction;
    }

    fn cuOccupancyMaxPotentialBlockSize(state, blocks: *mut c_int, threads: *mut c_int, function: CUfunction,
        by_size: CUoccupancyB2DSize, shared: usize, limit: c_int) {
        (*blocks, *threads) = state.function(function).map(|_| if shared > SHARED_MEMORY { (0, 0) } else { (8, 1024) })?;
    }

    fn cuLaunchKernel(state, function: CUfunction, x: u32, y: u32, z: u32, tx: u32, ty: u32, tz: u32, shared: u32,
        stream: CUstream, parameters: *mut *mut c_void, extra: *mut *mut c_void) {
        let Work { action, uses } = state.launch(function, [x, y, z], [tx, ty, tz], shared, parameters)?;
        state.enqueue(stream, action, uses)?;
    }
}
