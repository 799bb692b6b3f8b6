//! Launches.

use std::ffi::c_void;

use doorbell_sys::*;

use crate::memory::Memory;
use crate::profile::MULTIPROCESSORS;
use crate::state::{Outcome, State, require, valid};
use crate::twins::{Launch, Shape, Twin};
use crate::work::{Action, Work};

/// The most blocks in a cluster that every GPU with clusters allows.
const CLUSTER_BLOCKS: u64 = 8;

fn product(sizes: [u32; 3]) -> u64 {
    sizes.into_iter().map(u64::from).fold(1, u64::saturating_mul)
}

impl State {
    /// Checks a launch, and copies its arguments.
    pub unsafe fn launch(
        &mut self,
        function: CUfunction,
        shape: Shape,
        parameters: *mut *mut c_void,
    ) -> Outcome<Work> {
        let function = self.function(function)?.clone();
        let ([x, y, z], threads, shared) =
            (shape.blocks, product(shape.threads), shape.shared as usize);
        valid((1..1 << 31).contains(&x) && y.min(z) > 0 && y.max(z) < 1 << 16)?;
        valid((1..=1024).contains(&threads) && shared <= function.most_shared)?;
        if shape.cooperative {
            require(self.profile.cooperates(), CUDA_ERROR_NOT_SUPPORTED)?;
            let most =
                MULTIPROCESSORS * function.blocks_per_multiprocessor(threads as usize, shared);
            require(product(shape.blocks) <= most as u64, CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE)?;
        }
        if let Some(cluster) = shape.cluster {
            let divides = (0..3).all(|axis| shape.blocks[axis].is_multiple_of(cluster[axis]));
            let fits = self.profile.has_clusters() && divides && product(cluster) <= CLUSTER_BLOCKS;
            require(fits, CUDA_ERROR_INVALID_CLUSTER_SIZE)?;
        }
        let Some(twin) = Twin::find(&function.name) else {
            eprintln!(
                "fake libcuda: it cannot run the kernel {}. Give it a CPU twin with fake_cuda::add_twin.",
                function.name
            );
            return Err(CUDA_ERROR_NOT_SUPPORTED);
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
        let launch = Launch { kernel: twin.name, shape, arguments, memory: Memory::default() };
        Ok(Work { action: Action::Kernel(twin, launch), uses })
    }

    unsafe fn launch_in(
        &mut self,
        stream: CUstream,
        function: CUfunction,
        shape: Shape,
        parameters: *mut *mut c_void,
    ) -> Outcome {
        let Work { action, uses } = unsafe { self.launch(function, shape, parameters) }?;
        self.enqueue(stream, action, uses)
    }
}

exports! {
    fn cuLaunchKernel(state, function: CUfunction, x: u32, y: u32, z: u32, tx: u32, ty: u32, tz: u32, shared: u32,
        stream: CUstream, parameters: *mut *mut c_void, extra: *mut *mut c_void) {
        state.launch_in(stream, function, Shape::new([x, y, z], [tx, ty, tz], shared), parameters)?;
    }

    fn cuLaunchCooperativeKernel(state, function: CUfunction, x: u32, y: u32, z: u32, tx: u32, ty: u32, tz: u32, shared: u32,
        stream: CUstream, parameters: *mut *mut c_void) {
        state.launch_in(stream, function, Shape { cooperative: true, ..Shape::new([x, y, z], [tx, ty, tz], shared) }, parameters)?;
    }

    fn cuLaunchKernelEx(state, config: *const CUlaunchConfig, function: CUfunction, parameters: *mut *mut c_void, extra: *mut *mut c_void) {
        let config = *config;
        let blocks = [config.gridDimX, config.gridDimY, config.gridDimZ];
        let mut shape = Shape::new(blocks, [config.blockDimX, config.blockDimY, config.blockDimZ], config.sharedMemBytes);
        for CUlaunchAttribute { id, value, .. } in (0..config.numAttrs as usize).map(|index| *config.attrs.add(index)) {
            match id {
                CU_LAUNCH_ATTRIBUTE_COOPERATIVE => shape.cooperative = value.cooperative != 0,
                CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION => shape.cluster = Some([value.clusterDim.x, value.clusterDim.y, value.clusterDim.z]),
                _ => {}
            }
        }
        state.launch_in(config.hStream, function, shape, parameters)?;
    }
}
