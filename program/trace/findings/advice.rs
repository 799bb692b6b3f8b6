//! What to do about each cause, in the words of each framework.

use super::ledger::Cause;
use crate::trace::shim::protocol::role::Resource;
use crate::trace::sites::Framework::{self, CuPy, Driver, Jax, Numba, PyTorch, Runtime};

pub fn advice(cause: Cause, framework: Framework) -> &'static str {
    match cause {
        Cause::PageableUpload => upload(framework),
        Cause::PageableDownload => download(framework),
        Cause::SmallCopies => small_copies(framework),
        Cause::SmallLaunches => small_launches(framework),
        Cause::Wait => wait(framework),
        Cause::Churn(resource) => churn(resource, framework),
        Cause::LegacyStream => legacy_stream(framework),
        Cause::ManagedFaults => managed_faults(framework),
    }
}

fn upload(framework: Framework) -> &'static str {
    match framework {
        PyTorch => {
            "Keep the source pinned, by DataLoader(pin_memory=True) or in a reused \
             torch.empty(..., pin_memory=True), and copy with non_blocking=True."
        }
        CuPy => "Keep the source in a reused cupyx.empty_pinned() array, and call set() with that.",
        Jax => "Put the data on the device once, or ahead of its use, with jax.device_put().",
        Numba => "Keep the source in a reused cuda.pinned_array().",
        Runtime => "Allocate the source once with cudaMallocHost, or cudaHostRegister it once.",
        Driver => "Allocate the source once with cuMemHostAlloc, or cuMemHostRegister it once.",
    }
}

fn download(framework: Framework) -> &'static str {
    match framework {
        PyTorch => "Make one torch.empty(..., pin_memory=True), and copy_() into it each time.",
        CuPy => "Make one cupyx.empty_pinned() array, and pass it to get() as out=.",
        Jax => "Fetch less, or less often, and start early with copy_to_host_async().",
        Numba => "Make one cuda.pinned_array(), and pass it to copy_to_host().",
        Runtime => "Allocate the destination once with cudaMallocHost, and reuse it.",
        Driver => "Allocate the destination once with cuMemHostAlloc, and reuse it.",
    }
}

fn small_copies(framework: Framework) -> &'static str {
    match framework {
        PyTorch => "Join the pieces with torch.stack() or torch.cat(), and copy them as one.",
        CuPy | Jax | Numba => "Join the pieces into one array, and copy that.",
        Runtime => "Pack the pieces into one buffer and copy that, or use cudaMemcpyBatchAsync.",
        Driver => "Pack the pieces into one buffer and copy that, or use cuMemcpyBatchAsync.",
    }
}

fn small_launches(framework: Framework) -> &'static str {
    match framework {
        PyTorch => {
            "Capture them with torch.cuda.graph(), or use torch.compile(mode=\"reduce-overhead\")."
        }
        CuPy => {
            "Capture them with Stream.begin_capture() and replay the graph, or cupy.fuse() them."
        }
        Jax => "Put the whole stretch under one jax.jit, with lax.scan for a loop.",
        Numba => "Do more in each kernel: move the loop into it.",
        Runtime => {
            "Capture them once with cudaStreamBeginCapture, and replay with cudaGraphLaunch."
        }
        Driver => "Capture them once with cuStreamBeginCapture, and replay with cuGraphLaunch.",
    }
}

fn wait(framework: Framework) -> &'static str {
    match framework {
        PyTorch => {
            "item(), cpu(), printing or testing a tensor, and to() without non_blocking all wait. \
             Keep values on the GPU, and read them every so many steps."
        }
        CuPy => {
            "float(), get(), and printing or testing an array all wait. Keep values on the GPU, and \
             read them every so many steps."
        }
        Jax => "Keep results as JAX arrays, and read them every so many steps.",
        Numba => "Keep results in device arrays, and synchronize every so many steps.",
        Runtime | Driver => {
            "Queue the next step before waiting for this one, or wait every so many steps."
        }
    }
}

fn churn(resource: Resource, framework: Framework) -> &'static str {
    match (resource, framework) {
        (Resource::PinnedMemory, PyTorch) => {
            "Pin a buffer once and copy_() into it. pin_memory() pins anew while earlier tensors live."
        }
        (Resource::PinnedMemory, _) => "Pin a buffer once, outside the loop, and reuse it.",
        (Resource::DeviceMemory, PyTorch) => {
            "Take torch.cuda.empty_cache() out of the loop. With no such call, memory is nearly \
             full: try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
        }
        (Resource::DeviceMemory, CuPy) => {
            "Leave the memory pool on, and take free_all_blocks() out of the loop."
        }
        (Resource::DeviceMemory, Numba) => {
            "Make the device arrays once. A NumPy array passed to a kernel gets a new one each time."
        }
        (Resource::DeviceMemory, Runtime) => "Allocate once, or from a pool with cudaMallocAsync.",
        (Resource::DeviceMemory, Driver) => "Allocate once, or from a pool with cuMemAllocAsync.",
        (Resource::DeviceMemory | Resource::ManagedMemory, _) => "Allocate once, and reuse it.",
        (Resource::PooledMemory, _) => {
            "The pool gives its memory back at each wait. Raise its release threshold."
        }
        (Resource::Graph, _) => "Instantiate it once, and update it where its arguments change.",
        (Resource::Context | Resource::Stream | Resource::Module, _) => {
            "Make it once, and keep it."
        }
    }
}

fn legacy_stream(framework: Framework) -> &'static str {
    match framework {
        CuPy => "Make this call under `with stream:`, or make the streams with non_blocking=True.",
        Numba => "Give this call its stream, as in kernel[grid, block, stream].",
        Driver => "Give this call its stream, or create the others with CU_STREAM_NON_BLOCKING.",
        _ => "Give this call its stream, or create the others with cudaStreamNonBlocking.",
    }
}

fn managed_faults(framework: Framework) -> &'static str {
    match framework {
        Driver => "Move the pages with cuMemPrefetchAsync before each side uses them, or copy.",
        _ => "Move the pages with cudaMemPrefetchAsync before each side uses them, or copy.",
    }
}
