//! `doorbell explain -- COMMAND` on the real driver.

use std::fmt::Write;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::seen::{calls, effects, items, pointers};
use crate::support::{self, Workshop, json_of, stdout_of};

const BUFFER: u64 = 4 << 20;

enum Argument {
    /// Into the program's buffer.
    Pointer(u64),
    Bytes {
        alignment: usize,
        bytes: Vec<u8>,
    },
}

struct Case {
    grid: [u32; 3],
    block: [u32; 3],
    shared: u64,
    arguments: Vec<Argument>,
}

impl Case {
    fn random(random: &mut Rng) -> Self {
        // One dimension at a time reaches far into its field, so that the kernels stay short.
        let mut grid = [(); 3].map(|()| random.u32(1..6));
        let long = random.usize(..3);
        grid[long] = random.u32(1..=[300_000, 65535, 65535][long]);
        let z = random.u32(1..=64);
        let y = random.u32(1..=1024 / z);
        let mut block = [random.u32(1..=1024 / z / y), y, z];
        if random.bool() {
            block = [random.u32(1..=1024), 1, 1];
        }
        let argument = |_| match random.u8(..3) {
            0 => Argument::Pointer(random.u64(..BUFFER)),
            kind => {
                let alignment = 1 << random.u8(..4);
                let mut bytes =
                    vec![0; alignment * if kind == 1 { 1 } else { random.usize(1..40) }];
                random.fill(&mut bytes);
                Argument::Bytes { alignment, bytes }
            }
        };
        let arguments = (0..12).map(argument).collect::<Vec<_>>();
        let arguments = arguments.into_iter().take(random.usize(..=12)).collect();
        Self { grid, block, shared: random.u64(..=48 << 10), arguments }
    }

    /// A statement of C that loads its kernel and launches it.
    fn source(&self) -> String {
        let (mut parameters, mut values) = (Vec::new(), String::new());
        for (index, argument) in self.arguments.iter().enumerate() {
            match argument {
                Argument::Pointer(offset) => {
                    parameters.push(format!(".param .u64 p{index}"));
                    write!(values, "&(Device){{buffer + {offset}}},").unwrap();
                }
                Argument::Bytes { alignment, bytes } => {
                    parameters
                        .push(format!(".param .align {alignment} .b8 p{index}[{}]", bytes.len()));
                    let list = format!("{bytes:?}").replace('[', "{").replace(']', "}");
                    write!(values, "(unsigned char[]){list},").unwrap();
                }
            }
        }
        let ([x, y, z], [width, height, depth], shared) = (self.grid, self.block, self.shared);
        format!(
            "OK(load(&module, \".version 6.3\\n.target sm_50\\n.address_size 64\\n.visible .entry k({}) {{ ret; }}\", 0, 0, 0));
             OK(find_kernel(&kernel, module, \"k\"));
             OK(launch(kernel, {x}, {y}, {z}, {width}, {height}, {depth}, {shared}, 0, (void *[]){{{values} 0}}, 0));\n",
            parameters.join(", ")
        )
    }

    fn check(&self, launch: &Value, buffer: u64) {
        assert_eq!(json!([launch["grid"], launch["block"]]), json!([self.grid, self.block]));
        // The driver rounds it up, and from Ampere on adds 1 KiB of its own.
        let extra = launch["shared_bytes"].as_u64().unwrap().checked_sub(self.shared);
        assert!(extra.is_some_and(|extra| extra < 1024 + 256), "{} in {launch}", self.shared);
        assert_eq!(items(&launch["arguments"]).len(), self.arguments.len(), "{launch}");
        for (argument, seen) in self.arguments.iter().zip(items(&launch["arguments"])) {
            let bytes = match argument {
                Argument::Pointer(offset) => {
                    assert!(
                        pointers(launch).contains(&("your device buffer 1", *offset)),
                        "{launch}"
                    );
                    (buffer + offset).to_le_bytes().to_vec()
                }
                Argument::Bytes { bytes, .. } => bytes.clone(),
            };
            assert_eq!(
                seen["bytes"],
                String::from_iter(bytes.iter().map(|it| format!("{it:02x}")))
            );
        }
    }
}

#[test]
#[ignore = "needs a GPU from Ampere on, with CUDA 12.4"]
fn random_launches_are_found_in_their_descriptors() {
    support::require_real_gpu();
    let seed = fastrand::u64(..);
    println!("seed {seed}");
    let mut random = Rng::with_seed(seed);
    let cases = Vec::from_iter((0..200).map(|_| Case::random(&mut random)));
    let launches = String::from_iter(cases.iter().map(Case::source));
    let source = format!(
        "#include \"driver.h\"
         int main(void) {{
             void *module, *kernel; Device buffer;
             start(); OK(allocate(&buffer, {BUFFER}));
             {launches} OK(synchronize(0));
         }}"
    );
    let header = ("driver.h", include_str!("../trace/programs/driver.h"));
    let workshop = Workshop::with_sources(&[header, ("launches.c", &source)]);
    workshop.cc("launches.c -o launches -ldl");
    let mut explain =
        workshop.doorbell("explain --json --calls MemAlloc,Launch --count 201 -- ./launches");
    let seen = json_of(explain.env("REACH", "resolver"));
    let buffer = seen["calls"][0]["buffers"][0]["start"].as_u64().unwrap();
    let launches = calls(&seen, "cuLaunchKernel");
    assert_eq!(launches.len(), cases.len());
    cases.iter().zip(launches).for_each(|(case, call)| case.check(&call["launch"], buffer));
}

#[test]
#[ignore = "needs a GPU, and nvcc"]
fn a_cpp_programs_copies_kernels_and_graph_are_shown_at_their_lines() {
    support::require_real_gpu();
    let source = include_str!("programs/saxpy.cu");
    let line = |mark| json!(source.lines().position(|line| line.ends_with(mark)).unwrap() + 1);
    let workshop = Workshop::with_sources(&[("saxpy.cu", source)]);
    stdout_of(&mut workshop.program("nvcc -g -O2 -arch=native saxpy.cu -o saxpy"));
    let seen = json_of(&mut workshop.doorbell("explain --json --nvtx work --count 99 -- ./saxpy"));

    let copy = calls(&seen, "cuMemcpyHtoD")[0];
    assert_eq!(copy["site"]["line"], line("// upload"));
    let pieces = effects(copy, "copy").into_iter().map(|it| it["length"].as_u64().unwrap());
    assert_eq!(pieces.sum::<u64>(), 4 << 20);
    assert_eq!(effects(copy, "copy")[0]["destination"]["region"], "your device buffer 1");

    let launch = calls(&seen, "cuLaunchKernel")[0];
    assert_eq!(launch["site"]["line"], line("// launch"));
    assert!(launch["counts"]["doorbells"].as_u64() >= Some(1), "{launch}");
    let launch = &launch["launch"];
    assert_eq!(launch["kernel"], "saxpy(int, float, float const*, float*)");
    assert_eq!(json!([launch["grid"], launch["block"]]), json!([[4096, 1, 1], [256, 1, 1]]));
    assert_eq!(pointers(launch), [("your device buffer 1", 0), ("your device buffer 2", 0)]);

    for replay in calls(&seen, "cuGraphLaunch") {
        let all = items(&replay["graph"]["chains"]).iter().flat_map(items);
        assert_eq!(all.filter(|it| it["grid"][0] == 4096).count(), 30);
    }
    assert_eq!(calls(&seen, "cuGraphLaunch").len(), 2);
    let grids =
        Vec::from_iter(calls(&seen, "cuLaunchKernelEx").iter().map(|it| &it["launch"]["grid"]));
    assert!(!grids.is_empty() && grids.iter().all(|&grid| *grid == json!([6, 3, 1])), "{grids:?}");
}

#[test]
#[ignore = "needs a GPU, and PyTorch"]
fn a_line_of_pytorch_is_a_copy_and_a_kernel() {
    support::require_real_gpu();
    let script = "import faulthandler, torch\nfaulthandler.enable()\ntorch.ones(3).cuda() + 1\n";
    let workshop = Workshop::with_sources(&[("line.py", script)]);
    crate::recorded::check_pytorch_line(&json_of(
        &mut workshop.doorbell("explain --json -- python3 line.py"),
    ));
}
