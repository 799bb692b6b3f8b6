//! Compiles the preload shim.
//!
//! `cargo install` ships no cdylib and `cargo package` drops nested crates, so the shim is plain
//! source, which the target's own compiler and linker build here.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, thread};

pub fn compile() {
    println!("cargo::rerun-if-changed=build/shim.rs");
    println!("cargo::rerun-if-changed=shim");
    println!("cargo::rerun-if-changed=src/transfer/engine");
    if env::var_os("CARGO_FEATURE_CLI").is_none() {
        return;
    }
    if !target_has_shim() {
        println!("cargo::warning=`explain`, `trace` and `run` need glibc on x86-64 or aarch64");
    }
    // A library cannot take an export back, so one that stands in front of memcpy is a second build.
    thread::scope(|threads| {
        threads.spawn(|| build("shim.so", &[]));
        build("shim_with_memcpy.so", &["--cfg=memcpy"]);
    });
}

fn build(name: &str, flags: &[&str]) {
    let library = PathBuf::from(cargo_variable("OUT_DIR")).join(name);
    if !target_has_shim() {
        fs::write(library, []).expect("cannot write to OUT_DIR");
        return;
    }

    let mut rustc = Command::new(cargo_variable("RUSTC"));
    rustc.args(["shim/lib.rs", "--crate-name=doorbell_shim", "--crate-type=cdylib"]);
    rustc.args(["--edition=2024", "-Copt-level=2", "-Cpanic=abort", "-Clto", "-Cstrip=symbols"]);
    // The shim walks the stack, starting from its own frames.
    rustc.arg("-Cforce-unwind-tables").args(flags);
    rustc.arg("--target").arg(cargo_variable("TARGET")).arg("-o").arg(library);
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    rustc.args(linking_flags(&env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default()));
    let output = rustc.output().expect("cannot run rustc");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn cargo_variable(name: &str) -> OsString {
    env::var_os(name).unwrap_or_else(|| panic!("cargo did not set {name}"))
}

fn target_has_shim() -> bool {
    let arch = cargo_variable("CARGO_CFG_TARGET_ARCH");
    cargo_variable("CARGO_CFG_TARGET_ENV") == "gnu" && (arch == "x86_64" || arch == "aarch64")
}

/// The user's flags that say how to link. Others, such as coverage, need a runtime that the shim
/// does not have.
fn linking_flags(encoded: &str) -> Vec<String> {
    let joined = format!("\x1f{encoded}")
        .replace("\x1f-C\x1f", "\x1f-C")
        .replace("\x1f-L\x1f", "\x1f-L")
        .replace("\x1f--sysroot\x1f", "\x1f--sysroot=");
    let wanted = |flag: &&str| ["-Clink", "-L", "--sysroot="].iter().any(|s| flag.starts_with(s));
    joined.split('\x1f').filter(wanted).map(String::from).collect()
}
