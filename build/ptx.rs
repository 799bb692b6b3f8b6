//! Embeds each kernels/NAME.ptx as the constant `kernels::NAME`.

use std::path::Path;
use std::{env, fs, io};

pub fn embed() -> io::Result<()> {
    println!("cargo::rerun-if-changed=kernels");
    let mut constants = Vec::new();
    for entry in fs::read_dir("kernels")? {
        let file = entry?.file_name();
        if let Some(name) = file.to_str().and_then(|file| file.strip_suffix(".ptx")) {
            let path = format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/{name}.ptx")"#);
            constants
                .push(format!("pub const {}: &str = include_str!({path});\n", name.to_uppercase()));
        }
    }
    constants.sort();
    let out = env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?;
    fs::write(Path::new(&out).join("kernels.rs"), constants.concat())
}
