//! Compiles the preload shim, which the program embeds. It needs no CUDA toolkit.

#[path = "build/shim.rs"]
mod shim;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    shim::compile();
}
