//! Modules, and the kernels and variables in them.

use std::ffi::{CStr, c_char, c_int, c_void};

use doorbell_sys::*;

use super::device::write_text;
use crate::image;
use crate::memory::Kind;
use crate::state::{Function, Module, Object, Outcome, State, require, valid};

/// What a block has unless its kernel is allowed more.
const SHARED_MEMORY: usize = 48 << 10;

impl State {
    pub fn function(&mut self, handle: CUfunction) -> Outcome<&mut Function> {
        self.device()?;
        match self.object(handle)? {
            Object::Function(function) => Ok(function),
            _ => Err(CUDA_ERROR_INVALID_HANDLE),
        }
    }

    fn module(&mut self, handle: CUmodule) -> Outcome<&mut Module> {
        match self.object(handle)? {
            Object::Module(module) => Ok(module),
            _ => Err(CUDA_ERROR_INVALID_HANDLE),
        }
    }
}

impl Function {
    pub fn blocks_per_multiprocessor(&self, threads: usize, shared: usize) -> usize {
        if shared > self.most_shared || threads > 1024 { 0 } else { (2048 / threads).min(32) }
    }
}

exports! {
    fn cuModuleLoadDataEx(state, module: *mut CUmodule, image: *const c_void, count: u32, options: *mut CUjit_option, values: *mut *mut c_void) {
        let ptx = image::ptx(image)?;
        let Some((version, kernels)) = image::version(&ptx).zip(image::kernels(&ptx)) else {
            let option = |name| (0..count as usize).find(|&i| *options.add(i) == name).map(|i| *values.add(i));
            if let Some((log, room)) = option(CU_JIT_ERROR_LOG_BUFFER).zip(option(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)) {
                write_text("ptxas (fake), line 1; fatal: cannot parse this", log.cast(), room.addr());
            }
            return Err(CUDA_ERROR_INVALID_PTX);
        };
        require(version <= state.profile.ptx, CUDA_ERROR_UNSUPPORTED_PTX_VERSION)?;
        *module = state.add(Object::Module(Module { ptx, variables: Default::default() }))?;
        for (name, parameter_sizes) in kernels {
            let function = Function { module: (*module).addr(), name, parameter_sizes, most_shared: SHARED_MEMORY };
            state.add::<CUfunc_st>(Object::Function(function))?;
        }
    }

    fn cuModuleUnload(state, module: CUmodule) {
        for (address, _) in std::mem::take(&mut state.module(module)?.variables).into_values() {
            state.free(address, |_| true)?;
        }
        state.destroy(module)?;
        state.objects.retain(|_, (_, object)| !matches!(object, Object::Function(f) if f.module == module.addr()));
    }

    fn cuModuleGetFunction(state, function: *mut CUfunction, module: CUmodule, name: *const c_char) {
        state.device().and(state.module(module))?;
        let name = CStr::from_ptr(name).to_string_lossy();
        let wanted = |object: &Object| matches!(object, Object::Function(f) if f.module == module.addr() && f.name == name);
        *function = *state.objects.iter().find(|(_, (_, object))| wanted(object)).ok_or(CUDA_ERROR_NOT_FOUND)?.0 as CUfunction;
    }

    fn cuModuleGetGlobal_v2(state, address: *mut CUdeviceptr, size: *mut usize, module: CUmodule, name: *const c_char) {
        let name = CStr::from_ptr(name).to_string_lossy().into_owned();
        if !state.device().and(state.module(module))?.variables.contains_key(&name) {
            let bytes = image::variable(&state.module(module)?.ptx, &name).ok_or(CUDA_ERROR_NOT_FOUND)?;
            let start = state.allocate(bytes.len(), Kind::Device)?;
            bytes.as_ptr().copy_to(start as *mut u8, bytes.len());
            state.module(module)?.variables.insert(name.clone(), (start, bytes.len()));
        }
        (*address, *size) = state.module(module)?.variables[&name];
    }

    fn cuFuncGetAttribute(state, value: *mut c_int, attribute: CUfunction_attribute, function: CUfunction) {
        let most_shared = state.function(function)?.most_shared;
        *value = match attribute {
            CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => 1024,
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => most_shared as c_int,
            _ => valid(attribute < CU_FUNC_ATTRIBUTE_MAX).map(|()| 0)?,
        };
    }

    fn cuFuncSetAttribute(state, function: CUfunction, attribute: CUfunction_attribute, value: c_int) {
        let (most, function) = (state.profile.most_shared(), state.function(function)?);
        match attribute {
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => function.most_shared = valid((0..=most).contains(&value)).map(|()| value as usize)?,
            CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => valid((-1..=100).contains(&value))?,
            _ => valid((CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH..CU_FUNC_ATTRIBUTE_MAX).contains(&attribute))?,
        }
    }

    fn cuOccupancyMaxPotentialBlockSize(state, blocks: *mut c_int, threads: *mut c_int, function: CUfunction,
        by_size: CUoccupancyB2DSize, shared: usize, limit: c_int) {
        (*blocks, *threads) = if shared > state.function(function)?.most_shared { (0, 0) } else { (8, 1024) };
    }

    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(state, blocks: *mut c_int, function: CUfunction, threads: c_int, shared: usize) {
        *blocks = valid(threads > 0).and(state.function(function))?.blocks_per_multiprocessor(threads as usize, shared) as c_int;
    }
}
