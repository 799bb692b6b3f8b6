//! Embeds the kernels' PTX and the preload shim. It needs no CUDA toolkit.

#[path = "build/ptx.rs"]
mod ptx;
#[path = "build/shim.rs"]
mod shim;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    shim::compile();
    ptx::embed()
}
