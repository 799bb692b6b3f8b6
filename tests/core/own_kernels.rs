//! Kernels as users bring them: with much shared memory, variables, whole-grid waits and clusters.

use doorbell::driver::{Attribute, Code, DeviceBuffer, Grid, Kernel, KernelArgs, KernelAttribute};

use crate::support::{self, TestGpu, Workshop, every_gpu, gpu, profile};
use crate::{assert_fails, kernel, read};

const PTX: &str = "
.version 6.3
.target sm_50
.address_size 64
.extern .shared .align 4 .b8 room[];
.visible .global .align 4 .u32 table[3] = {5, 6, 7};
.visible .const .align 4 .u32 offset;

// Passes `at` through the word of shared memory at that offset.
.visible .entry through_shared(.param .u64 out, .param .u32 at) {
    .reg .u32 a, b;
    .reg .u64 p;
    ld.param.u64 p, [out];
    ld.param.u32 a, [at];
    mov.u32 b, room;
    add.u32 b, b, a;
    st.volatile.shared.u32 [b], a;
    ld.volatile.shared.u32 a, [b];
    st.u32 [p], a;
    ret;
}

// table[0] = offset + table[is_last ? 2 : 1]
.visible .entry pick(.param .u8 is_last) {
    .reg .u32 a, b, c;
    .reg .pred last;
    ld.param.u8 c, [is_last];
    setp.ne.u32 last, c, 0;
    ld.global.u32 a, [table+4];
    @last ld.global.u32 a, [table+8];
    ld.const.u32 b, [offset];
    add.u32 a, a, b;
    st.global.u32 [table], a;
    ret;
}";

fn launch<A: for<'q> KernelArgs<'q>>(kernel: &Kernel, grid: Grid, args: A) -> doorbell::Result<()> {
    let stream = kernel.gpu().stream()?;
    kernel.gpu().scope(|s| unsafe { s.queue(&stream).launch(kernel, grid, args) })
}

#[test]
fn a_kernel_gets_more_shared_memory_once_it_is_allowed() {
    for gpu in every_gpu() {
        gpu.twin("through_shared", |call| call.write(call.argument(0), &[call.argument::<u32>(1)]));
        let (kernel, out) = (
            gpu.load_ptx(PTX).unwrap().kernel("through_shared").unwrap(),
            gpu.alloc::<u32>(1).unwrap(),
        );
        let most =
            gpu.device().attribute(Attribute::MAX_SHARED_MEMORY_PER_BLOCK_OPTIN).unwrap() as u32;
        let run = |bytes: u32| launch(&kernel, Grid::ONE.shared(bytes), (out.as_raw(), bytes - 4));
        assert_fails(run(50 << 10), "kernel.allow_shared(51200)");
        assert_fails(
            kernel.allow_shared(u32::MAX),
            &format!("A block of this device can have {most}"),
        );
        kernel.allow_shared(most).unwrap();
        assert_eq!(
            kernel.attribute(KernelAttribute::MAX_DYNAMIC_SHARED_SIZE_BYTES).unwrap() as u32,
            most
        );
        assert_eq!(kernel.occupancy(most).unwrap().shared_bytes, most);
        run(most).unwrap();
        assert_eq!(read(&out), [most - 4]);
        assert_fails(kernel.set_attribute(KernelAttribute::NUM_REGS, 1), "INVALID_VALUE");
    }
}

#[test]
fn variables_are_device_memory_that_keeps_its_module_and_a_bool_is_an_argument() {
    let gpu = gpu();
    let module = gpu.load_ptx(PTX).unwrap();
    let [table, offset] = ["table", "offset"].map(|name| module.global::<u32>(name).unwrap());
    let (at_table, at_offset) = (table.as_raw(), offset.as_raw());
    gpu.twin("pick", move |call| {
        let picked = call.read::<u32>(at_table, 3)[1 + usize::from(call.argument::<u8>(0))];
        call.write(at_table, &[picked + call.read::<u32>(at_offset, 1)[0]]);
    });
    assert_eq!((read(&table), read(&offset)), (vec![5, 6, 7], vec![0]));
    assert_fails(module.global::<u32>("missing"), "for \"missing\": CUDA_ERROR_NOT_FOUND");
    assert_fails(module.global::<[u8; 8]>("table"), "12 bytes are no whole number");
    let (pick, stream) = (module.kernel("pick").unwrap(), gpu.stream().unwrap());
    stream.upload_sync(&[100], &offset).unwrap();
    for (is_last, expected) in [(true, 107), (false, 106)] {
        launch(&pick, Grid::ONE, (is_last,)).unwrap();
        assert_eq!(read(&table)[0], expected);
    }
    let ticket = stream.submit(table, |q, table| q.fill(table, 1)).unwrap();
    drop((module, pick, offset));
    assert_eq!(read(&ticket.wait().unwrap()), [1; 3]);
}

fn ones(gpu: &TestGpu) -> DeviceBuffer<f32> {
    let items = gpu.alloc(4).unwrap();
    gpu.stream().unwrap().upload_sync(&[1.0; 4], &items).map(|()| items).unwrap()
}

/// Doubles by a launch, by a graph that recorded it, and by that graph once its node is set.
fn doubles_three_ways(gpu: &TestGpu, scale: &Kernel, grid: Grid) {
    let (items, stream) = (ones(gpu), gpu.stream().unwrap());
    let arguments = (&items, 2f32, 4u64);
    let graph = gpu.capture(|c| unsafe { c.queue()?.launch(scale, grid, arguments) }).unwrap();
    let ran = gpu.scope(|s| unsafe {
        let q = s.queue(&stream);
        q.launch(scale, grid, arguments).and(q.replay(&graph))?;
        q.replay_with(&graph, |u| u.launch(0, scale, grid, arguments))
    });
    ran.unwrap();
    assert_eq!(read(&items), [8.0; 4]);
}

#[test]
fn a_cooperative_launch_has_at_most_the_blocks_that_are_resident() {
    for gpu in every_gpu() {
        let (scale, grid) = (kernel(&gpu, "scale"), Grid::new(1, 256).cooperative());
        let run = |blocks| launch(&scale, Grid::new(blocks, 256).cooperative(), (0u64, 0f32, 0u64));
        if !gpu.device().has(Attribute::COOPERATIVE_LAUNCH).unwrap() {
            assert_fails(run(1), "does not support cooperative launches");
            continue;
        }
        let most = scale.resident_blocks(grid).unwrap();
        run(most).unwrap();
        assert_fails(run(most + 1), "resident_blocks");
        if gpu.driver().version() >= doorbell::driver::Version::new(11, 0) {
            doubles_three_ways(&gpu, &scale, grid);
        }
    }
}

#[test]
fn clusters_divide_the_grid_where_the_device_has_them() {
    for gpu in every_gpu() {
        let (scale, grid) = (kernel(&gpu, "scale"), Grid::new(1, 32).clusters([4, 1, 1]));
        let run = |grid| launch(&scale, grid, (0u64, 0f32, 0u64));
        let grid = grid.covering(5 * 32).unwrap();
        assert_eq!((grid.blocks[0], grid.at_most(1).blocks[0]), (8, 4));
        if !gpu.device().has(Attribute::CLUSTER_LAUNCH).unwrap() {
            assert_fails(run(grid), "does not support clusters");
            continue;
        }
        assert_fails(run(grid.clusters([3, 1, 1])), "INVALID_CLUSTER_SIZE");
        doubles_three_ways(&gpu, &scale, grid);
        doubles_three_ways(&gpu, &scale, grid.cooperative());
    }
}

#[test]
fn on_the_fake_a_kernel_without_a_twin_is_an_error_and_a_twin_that_strays_is_a_fault() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let (kernel, out) = (
        gpu.load_ptx(PTX).unwrap().kernel("through_shared").unwrap(),
        gpu.alloc::<u32>(2).unwrap(),
    );
    let run = |blocks| launch(&kernel, Grid::new(blocks, 9), (out.as_raw(), 0u32));
    assert!(run(1).unwrap_err().is_unsupported());
    gpu.twin("through_shared", |call| {
        call.write(call.argument(0), &vec![call.threads[0]; call.blocks[0] as usize])
    });
    run(2).unwrap();
    assert_eq!(read(&out), [9; 2]);
    assert!(run(3).unwrap_err().code().is_some_and(Code::is_sticky));
    assert!(!fake_cuda::add_twin("libc.so.6", "through_shared", |_| ()));
}

const WHOLE_GRID: &str = r#"
#include <cooperative_groups.h>
namespace cg = cooperative_groups;
__constant__ unsigned base;

// Each block writes its number, and after a wait for the whole grid reads the next one's.
extern "C" __global__ void rotate(unsigned *numbers, unsigned *seen) {
    numbers[blockIdx.x] = base + blockIdx.x;
    cg::this_grid().sync();
    seen[blockIdx.x] = numbers[(blockIdx.x + 1) % gridDim.x];
}

// The same within a cluster, through the far end of the next block's shared memory.
extern "C" __global__ void rotate_in_cluster(unsigned *seen, unsigned last) {
    extern __shared__ unsigned room[];
    auto cluster = cg::this_cluster();
    room[last] = base + blockIdx.x;
    cluster.sync();
    seen[blockIdx.x] = cluster.map_shared_rank(room, (cluster.block_rank() + 1) % cluster.num_blocks())[last];
    cluster.sync();
}"#;

#[test]
#[ignore = "needs a GPU of compute capability 9.0, and nvcc"]
fn on_a_real_gpu_nvccs_fatbins_wait_for_the_grid_and_share_memory_in_clusters() {
    support::require_real_gpu();
    let (gpu, workshop) = (gpu(), Workshop::with_sources(&[("grid.cu", WHOLE_GRID)]));
    for flags in
        ["-arch=sm_90", "-arch=compute_90", "-arch=sm_90 -G", "-arch=sm_90 -Xfatbin -compress-all"]
    {
        support::stdout_of(&mut workshop.program(&format!("nvcc -fatbin {flags} grid.cu")));
        let module =
            gpu.load_fatbin(&std::fs::read(workshop.path("grid.fatbin")).unwrap()).unwrap();
        gpu.stream().unwrap().upload_sync(&[1000u32], &module.global("base").unwrap()).unwrap();
        let [rotate, in_cluster] =
            ["rotate", "rotate_in_cluster"].map(|name| module.kernel(name).unwrap());
        let blocks = rotate.resident_blocks(Grid::ONE).unwrap();
        let [numbers, seen] = [0; 2].map(|_| gpu.alloc::<u32>(blocks as usize).unwrap());
        launch(&rotate, Grid::new(blocks, 1).cooperative(), (numbers.as_raw(), seen.as_raw()))
            .unwrap();
        assert!(read(&seen).into_iter().eq((0..blocks).map(|block| 1000 + (block + 1) % blocks)));

        let grid = Grid::new(8, 1).clusters([4, 1, 1]).shared(200 << 10);
        in_cluster.allow_shared(grid.shared_bytes).unwrap();
        launch(&in_cluster, grid, (seen.as_raw(), grid.shared_bytes / 4 - 1)).unwrap();
        assert_eq!(read(&seen)[..8], [1001, 1002, 1003, 1000, 1005, 1006, 1007, 1004]);
    }
}
